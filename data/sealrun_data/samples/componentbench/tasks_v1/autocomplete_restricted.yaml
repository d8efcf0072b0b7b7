- id: autocomplete_restricted-antd-T91
  name: Pick Lisbon from the city suggestions
  canonical_type: autocomplete_restricted
  implementation_source: antd
  implementation_component: 'AntD: AutoComplete'
  task_template: search_and_select
  browsergym_goal: Pick Lisbon from the city suggestions.
  scene_context: {theme: light, spacing: comfortable, layout: dashboard, placement: center, scale: default,
    instances: 1, guidance: text, clutter: none}
  difficulty:
    difficulty_bucket: mid
    tier: L1
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 1, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target city.
    canonical_predicate:
      predicate_type: equals
      target_state: {city: Lisbon}
- id: autocomplete_restricted-mui-T91
  name: Pick the capital of Peru from the city suggestions
  canonical_type: autocomplete_restricted
  implementation_source: mui
  implementation_component: 'MUI: Autocomplete'
  task_template: search_and_select
  browsergym_goal: Pick the capital of Peru from the city suggestions.
  scene_context: {theme: light, spacing: comfortable, layout: isolated_card, placement: top_right, scale: small,
    instances: 1, guidance: text, clutter: low}
  difficulty:
    difficulty_bucket: mid
    tier: L1
    axes_ratings: {precision_requirement: 1, target_acquisition: 2, density_choice_interference: 1, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target city.
    canonical_predicate:
      predicate_type: equals
      target_state: {city: Lima}
- id: autocomplete_restricted-mantine-T91
  name: Pick Ljubljana from the city suggestions
  canonical_type: autocomplete_restricted
  implementation_source: mantine
  implementation_component: 'Mantine: Autocomplete'
  task_template: search_and_select
  browsergym_goal: Pick Ljubljana from the city suggestions.
  scene_context: {theme: dark, spacing: compact, layout: form_section, placement: bottom_left, scale: default,
    instances: 1, guidance: text, clutter: none}
  difficulty:
    difficulty_bucket: mid
    tier: L1
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 1, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target city.
    canonical_predicate:
      predicate_type: equals
      target_state: {city: Ljubljana}
