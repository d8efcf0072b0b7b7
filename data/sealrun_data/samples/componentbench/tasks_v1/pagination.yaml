- id: pagination-antd-T91
  name: Go to page 4 of the orders
  canonical_type: pagination
  implementation_source: antd
  implementation_component: 'AntD: Pagination'
  task_template: navigate_to
  browsergym_goal: Go to page 4 of the orders.
  scene_context: {theme: light, spacing: comfortable, layout: isolated_card, placement: center, scale: default,
    instances: 1, guidance: text, clutter: none}
  difficulty:
    difficulty_bucket: easy
    tier: L0
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 1, depth_layering: 1,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target page.
    canonical_predicate:
      predicate_type: equals
      target_state: {page: 4}
- id: pagination-mui-T91
  name: Go to page 6 of the orders
  canonical_type: pagination
  implementation_source: mui
  implementation_component: 'MUI: Pagination'
  task_template: navigate_to
  browsergym_goal: Go to page 6 of the orders.
  scene_context: {theme: dark, spacing: comfortable, layout: form_section, placement: center, scale: default,
    instances: 1, guidance: text, clutter: low}
  difficulty:
    difficulty_bucket: mid
    tier: L1
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 1, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target page.
    canonical_predicate:
      predicate_type: equals
      target_state: {page: 6}
- id: pagination-mantine-T91
  name: Go to the last page but one of the orders
  canonical_type: pagination
  implementation_source: mantine
  implementation_component: 'Mantine: Pagination'
  task_template: navigate_to
  browsergym_goal: Go to the last page but one of the orders.
  scene_context: {theme: light, spacing: compact, layout: settings_panel, placement: top_right, scale: small,
    instances: 1, guidance: text, clutter: none}
  difficulty:
    difficulty_bucket: mid
    tier: L1
    axes_ratings: {precision_requirement: 1, target_acquisition: 2, density_choice_interference: 1, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target page.
    canonical_predicate:
      predicate_type: equals
      target_state: {page: 19}
