- id: checkbox_group-antd-T91
  name: Allow contact by email and by post, and in no other way
  canonical_type: checkbox_group
  implementation_source: antd
  implementation_component: 'AntD: Checkbox.Group'
  task_template: select_many
  browsergym_goal: Allow contact by email and by post, and in no other way.
  scene_context: {theme: light, spacing: comfortable, layout: form_section, placement: top_right, scale: small,
    instances: 1, guidance: text, clutter: high}
  difficulty:
    difficulty_bucket: easy
    tier: L0
    axes_ratings: {precision_requirement: 1, target_acquisition: 2, density_choice_interference: 3, depth_layering: 1,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target checked.
    canonical_predicate:
      predicate_type: set_equals
      target_state:
        checked: [Email, Post]
- id: checkbox_group-mui-T91
  name: Allow contact by phone call only
  canonical_type: checkbox_group
  implementation_source: mui
  implementation_component: 'MUI: FormGroup + Checkbox'
  task_template: select_many
  browsergym_goal: Allow contact by phone call only.
  scene_context: {theme: dark, spacing: comfortable, layout: settings_panel, placement: bottom_left, scale: default,
    instances: 1, guidance: text, clutter: none}
  difficulty:
    difficulty_bucket: mid
    tier: L1
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 1, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target checked.
    canonical_predicate:
      predicate_type: set_equals
      target_state:
        checked: [Phone call]
- id: checkbox_group-mantine-T91
  name: Add text messages to the contact channels
  canonical_type: checkbox_group
  implementation_source: mantine
  implementation_component: 'Mantine: Checkbox.Group'
  task_template: select_many
  browsergym_goal: Add text messages to the contact channels.
  scene_context: {theme: light, spacing: comfortable, layout: dashboard, placement: top_left, scale: large,
    instances: 1, guidance: text, clutter: low}
  difficulty:
    difficulty_bucket: easy
    tier: L0
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 1, depth_layering: 1,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target checked.
    canonical_predicate:
      predicate_type: set_equals
      target_state:
        checked: [Email, Text message]
