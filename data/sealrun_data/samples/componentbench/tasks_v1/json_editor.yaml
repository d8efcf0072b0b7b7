- id: json_editor-antd-T91
  name: In the JSON, set retries to 5 and apply
  canonical_type: json_editor
  implementation_source: antd
  implementation_component: 'AntD: Input.TextArea'
  task_template: editor_operation
  browsergym_goal: In the JSON, set retries to 5 and apply. Change nothing else.
  scene_context: {theme: dark, spacing: comfortable, layout: dashboard, placement: top_left, scale: large,
    instances: 1, guidance: text, clutter: high}
  difficulty:
    difficulty_bucket: hard
    tier: L2
    axes_ratings: {precision_requirement: 3, target_acquisition: 1, density_choice_interference: 3, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target document.
    canonical_predicate:
      predicate_type: equals
      target_state:
        document: {retries: 5, verbose: false}
- id: json_editor-mui-T91
  name: In the JSON, turn verbose on and apply
  canonical_type: json_editor
  implementation_source: mui
  implementation_component: 'MUI: TextField (multiline)'
  task_template: editor_operation
  browsergym_goal: In the JSON, turn verbose on and apply. Change nothing else.
  scene_context: {theme: light, spacing: comfortable, layout: isolated_card, placement: bottom_right,
    scale: default, instances: 1, guidance: text, clutter: none}
  difficulty:
    difficulty_bucket: hard
    tier: L2
    axes_ratings: {precision_requirement: 3, target_acquisition: 1, density_choice_interference: 1, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target document.
    canonical_predicate:
      predicate_type: equals
      target_state:
        document: {retries: 1, verbose: true}
- id: json_editor-mantine-T91
  name: Add the key "queue" with the value "slow" to the JSON and apply
  canonical_type: json_editor
  implementation_source: mantine
  implementation_component: 'Mantine: JsonInput'
  task_template: editor_operation
  browsergym_goal: Add the key "queue" with the value "slow" to the JSON and apply.
  scene_context: {theme: light, spacing: comfortable, layout: form_section, placement: center, scale: default,
    instances: 1, guidance: text, clutter: low}
  difficulty:
    difficulty_bucket: hard
    tier: L2
    axes_ratings: {precision_requirement: 3, target_acquisition: 1, density_choice_interference: 1, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target document.
    canonical_predicate:
      predicate_type: equals
      target_state:
        document: {retries: 1, verbose: false, queue: slow}
