- id: clipboard_copy-antd-T91
  name: Copy the live key with its copy button
  canonical_type: clipboard_copy
  implementation_source: antd
  implementation_component: 'AntD: Typography.Text (copyable)'
  task_template: activate
  browsergym_goal: Copy the live key with its copy button.
  scene_context: {theme: light, spacing: comfortable, layout: form_section, placement: bottom_right, scale: default,
    instances: 2, guidance: text, clutter: medium}
  difficulty:
    difficulty_bucket: easy
    tier: L0
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 2, depth_layering: 1,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 2}
  success_trigger:
    human_readable: The page reports the target copied.
    canonical_predicate:
      predicate_type: equals
      target_state: {copied: live-9026}
- id: clipboard_copy-mui-T91
  name: Copy the test key with its copy button
  canonical_type: clipboard_copy
  implementation_source: mui
  implementation_component: 'MUI: Button'
  task_template: activate
  browsergym_goal: Copy the test key with its copy button.
  scene_context: {theme: light, spacing: comfortable, layout: settings_panel, placement: center, scale: default,
    instances: 2, guidance: text, clutter: high}
  difficulty:
    difficulty_bucket: easy
    tier: L0
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 3, depth_layering: 1,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 2}
  success_trigger:
    human_readable: The page reports the target copied.
    canonical_predicate:
      predicate_type: equals
      target_state: {copied: test-4471}
- id: clipboard_copy-mantine-T91
  name: Copy the key that ends in 26 with its copy button
  canonical_type: clipboard_copy
  implementation_source: mantine
  implementation_component: 'Mantine: CopyButton'
  task_template: activate
  browsergym_goal: Copy the key that ends in 26 with its copy button.
  scene_context: {theme: dark, spacing: comfortable, layout: dashboard, placement: center, scale: default,
    instances: 2, guidance: text, clutter: none}
  difficulty:
    difficulty_bucket: easy
    tier: L0
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 1, depth_layering: 1,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 2}
  success_trigger:
    human_readable: The page reports the target copied.
    canonical_predicate:
      predicate_type: equals
      target_state: {copied: live-9026}
