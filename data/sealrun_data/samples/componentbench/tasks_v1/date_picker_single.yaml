- id: date_picker_single-antd-T91
  name: Move the collection to 21 March 2024
  canonical_type: date_picker_single
  implementation_source: antd
  implementation_component: 'AntD: DatePicker'
  task_template: open_and_select
  browsergym_goal: Move the collection to 21 March 2024.
  scene_context: {theme: light, spacing: comfortable, layout: isolated_card, placement: bottom_left, scale: default,
    instances: 1, guidance: text, clutter: high}
  difficulty:
    difficulty_bucket: mid
    tier: L1
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 3, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target date.
    canonical_predicate:
      predicate_type: equals
      target_state: {date: '2024-03-21'}
- id: date_picker_single-mantine-T91
  name: Move the collection to the last Friday of March 2024
  canonical_type: date_picker_single
  implementation_source: mantine
  implementation_component: 'Mantine: DatePickerInput'
  task_template: open_and_select
  browsergym_goal: Move the collection to the last Friday of March 2024.
  scene_context: {theme: dark, spacing: comfortable, layout: settings_panel, placement: bottom_right,
    scale: default, instances: 1, guidance: text, clutter: low}
  difficulty:
    difficulty_bucket: mid
    tier: L1
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 1, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target date.
    canonical_predicate:
      predicate_type: equals
      target_state: {date: '2024-03-29'}
