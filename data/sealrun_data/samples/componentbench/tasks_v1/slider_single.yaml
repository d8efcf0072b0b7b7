- id: slider_single-antd-T91
  name: Set the volume to 50, give or take 5
  canonical_type: slider_single
  implementation_source: antd
  implementation_component: 'AntD: Slider'
  task_template: set_scalar
  browsergym_goal: Set the volume to 50, give or take 5.
  scene_context: {theme: dark, spacing: comfortable, layout: form_section, placement: center, scale: default,
    instances: 1, guidance: text, clutter: low}
  difficulty:
    difficulty_bucket: mid
    tier: L1
    axes_ratings: {precision_requirement: 3, target_acquisition: 1, density_choice_interference: 1, depth_layering: 1,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target value.
    canonical_predicate:
      predicate_type: within_tolerance
      target_state: {value: 50}
      tolerance: 5
- id: slider_single-mui-T91
  name: Set the volume to exactly 30
  canonical_type: slider_single
  implementation_source: mui
  implementation_component: 'MUI: Slider'
  task_template: set_scalar
  browsergym_goal: Set the volume to exactly 30.
  scene_context: {theme: light, spacing: compact, layout: settings_panel, placement: center, scale: default,
    instances: 1, guidance: text, clutter: none}
  difficulty:
    difficulty_bucket: hard
    tier: L2
    axes_ratings: {precision_requirement: 3, target_acquisition: 1, density_choice_interference: 1, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target value.
    canonical_predicate:
      predicate_type: within_tolerance
      target_state: {value: 30}
      tolerance: 0
- id: slider_single-mantine-T91
  name: Set the volume to exactly 95
  canonical_type: slider_single
  implementation_source: mantine
  implementation_component: 'Mantine: Slider'
  task_template: set_scalar
  browsergym_goal: Set the volume to exactly 95.
  scene_context: {theme: light, spacing: comfortable, layout: dashboard, placement: top_right, scale: small,
    instances: 1, guidance: text, clutter: medium}
  difficulty:
    difficulty_bucket: hard
    tier: L2
    axes_ratings: {precision_requirement: 3, target_acquisition: 2, density_choice_interference: 2, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target value.
    canonical_predicate:
      predicate_type: within_tolerance
      target_state: {value: 95}
      tolerance: 0
