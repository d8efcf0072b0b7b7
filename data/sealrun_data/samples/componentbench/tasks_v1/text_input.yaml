- id: text_input-antd-T91
  name: Change the display name to "Harbour depot" and save
  canonical_type: text_input
  implementation_source: antd
  implementation_component: 'AntD: Input'
  task_template: enter_text
  browsergym_goal: Change the display name to "Harbour depot" and save. Leave the short code as it is.
  scene_context: {theme: light, spacing: comfortable, layout: settings_panel, placement: center, scale: default,
    instances: 2, guidance: text, clutter: low}
  difficulty:
    difficulty_bucket: mid
    tier: L1
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 1, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 2}
  success_trigger:
    human_readable: The page reports the target display_name and short_code.
    canonical_predicate:
      predicate_type: equals
      target_state: {display_name: Harbour depot, short_code: ND-1}
- id: text_input-mui-T91
  name: Change the short code to "ZH-7" and save
  canonical_type: text_input
  implementation_source: mui
  implementation_component: 'MUI: TextField'
  task_template: enter_text
  browsergym_goal: Change the short code to "ZH-7" and save. Leave the display name as it is.
  scene_context: {theme: light, spacing: compact, layout: dashboard, placement: center, scale: default,
    instances: 2, guidance: text, clutter: none}
  difficulty:
    difficulty_bucket: mid
    tier: L1
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 1, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 2}
  success_trigger:
    human_readable: The page reports the target display_name and short_code.
    canonical_predicate:
      predicate_type: equals
      target_state: {display_name: North depot, short_code: ZH-7}
- id: text_input-mantine-T91
  name: Set the display name to "北仓 📦", empty the short code, and save
  canonical_type: text_input
  implementation_source: mantine
  implementation_component: 'Mantine: TextInput'
  task_template: enter_text
  browsergym_goal: Set the display name to "北仓 📦", empty the short code, and save.
  scene_context: {theme: dark, spacing: comfortable, layout: isolated_card, placement: center, scale: default,
    instances: 2, guidance: text, clutter: medium}
  difficulty:
    difficulty_bucket: mid
    tier: L1
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 2, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 2}
  success_trigger:
    human_readable: The page reports the target display_name and short_code.
    canonical_predicate:
      predicate_type: equals
      target_state: {display_name: 北仓 📦, short_code: ''}
