- id: accordion-antd-T91
  name: Leave only the Returns section open
  canonical_type: accordion
  implementation_source: antd
  implementation_component: 'AntD: Collapse'
  task_template: disclose
  browsergym_goal: Leave only the Returns section open.
  scene_context: {theme: dark, spacing: comfortable, layout: dashboard, placement: bottom_left, scale: default,
    instances: 1, guidance: text, clutter: medium}
  difficulty:
    difficulty_bucket: mid
    tier: L1
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 2, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target open.
    canonical_predicate:
      predicate_type: set_equals
      target_state:
        open: [Returns]
- id: accordion-mui-T91
  name: Open the Warranty section, and keep Delivery open too
  canonical_type: accordion
  implementation_source: mui
  implementation_component: 'MUI: Accordion'
  task_template: disclose
  browsergym_goal: Open the Warranty section, and keep Delivery open too.
  scene_context: {theme: light, spacing: comfortable, layout: isolated_card, placement: top_left, scale: large,
    instances: 1, guidance: text, clutter: high}
  difficulty:
    difficulty_bucket: easy
    tier: L0
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 3, depth_layering: 1,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target open.
    canonical_predicate:
      predicate_type: set_equals
      target_state:
        open: [Delivery, Warranty]
- id: accordion-mantine-T91
  name: Close every section of the questions
  canonical_type: accordion
  implementation_source: mantine
  implementation_component: 'Mantine: Accordion'
  task_template: disclose
  browsergym_goal: Close every section of the questions.
  scene_context: {theme: light, spacing: comfortable, layout: form_section, placement: bottom_right, scale: default,
    instances: 1, guidance: text, clutter: none}
  difficulty:
    difficulty_bucket: easy
    tier: L0
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 1, depth_layering: 1,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target open.
    canonical_predicate:
      predicate_type: set_equals
      target_state:
        open: []
