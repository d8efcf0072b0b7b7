- id: select_custom_single-antd-T91
  name: Choose the night train as the carrier
  canonical_type: select_custom_single
  implementation_source: antd
  implementation_component: 'AntD: Select'
  task_template: select_one
  browsergym_goal: Choose the night train as the carrier.
  scene_context: {theme: dark, spacing: compact, layout: isolated_card, placement: bottom_right, scale: default,
    instances: 1, guidance: text, clutter: none}
  difficulty:
    difficulty_bucket: mid
    tier: L1
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 1, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target carrier.
    canonical_predicate:
      predicate_type: equals
      target_state: {carrier: Night train}
- id: select_custom_single-mui-T91
  name: Choose the carrier that travels on water
  canonical_type: select_custom_single
  implementation_source: mui
  implementation_component: 'MUI: Select'
  task_template: select_one
  browsergym_goal: Choose the carrier that travels on water.
  scene_context: {theme: light, spacing: comfortable, layout: form_section, placement: center, scale: default,
    instances: 1, guidance: text, clutter: medium}
  difficulty:
    difficulty_bucket: mid
    tier: L1
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 2, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target carrier.
    canonical_predicate:
      predicate_type: equals
      target_state: {carrier: River barge}
- id: select_custom_single-mantine-T91
  name: Choose the cargo van as the carrier
  canonical_type: select_custom_single
  implementation_source: mantine
  implementation_component: 'Mantine: Select'
  task_template: select_one
  browsergym_goal: Choose the cargo van as the carrier.
  scene_context: {theme: light, spacing: comfortable, layout: settings_panel, placement: center, scale: default,
    instances: 1, guidance: text, clutter: high}
  difficulty:
    difficulty_bucket: mid
    tier: L1
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 3, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target carrier.
    canonical_predicate:
      predicate_type: equals
      target_state: {carrier: Cargo van}
