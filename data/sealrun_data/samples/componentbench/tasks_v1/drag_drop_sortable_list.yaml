- id: drag_drop_sortable_list-antd-T91
  name: Drag Weigh to the top of the packing steps
  canonical_type: drag_drop_sortable_list
  implementation_source: antd
  implementation_component: 'AntD: List + HTML drag and drop'
  task_template: drag_operation
  browsergym_goal: Drag Weigh to the top of the packing steps. Keep the others in order.
  scene_context: {theme: light, spacing: comfortable, layout: isolated_card, placement: center, scale: default,
    instances: 1, guidance: text, clutter: low}
  difficulty:
    difficulty_bucket: mid
    tier: L1
    axes_ratings: {precision_requirement: 3, target_acquisition: 1, density_choice_interference: 1, depth_layering: 1,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target order.
    canonical_predicate:
      predicate_type: equals
      target_state:
        order: [Weigh, Pick, Pack, Label]
- id: drag_drop_sortable_list-mui-T91
  name: Swap the last two packing steps by dragging
  canonical_type: drag_drop_sortable_list
  implementation_source: mui
  implementation_component: 'MUI: List + HTML drag and drop'
  task_template: drag_operation
  browsergym_goal: Swap the last two packing steps by dragging.
  scene_context: {theme: dark, spacing: compact, layout: form_section, placement: top_right, scale: small,
    instances: 1, guidance: text, clutter: none}
  difficulty:
    difficulty_bucket: mid
    tier: L1
    axes_ratings: {precision_requirement: 3, target_acquisition: 2, density_choice_interference: 1, depth_layering: 1,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target order.
    canonical_predicate:
      predicate_type: equals
      target_state:
        order: [Pick, Pack, Weigh, Label]
- id: drag_drop_sortable_list-mantine-T91
  name: Drag the packing steps into alphabetical order
  canonical_type: drag_drop_sortable_list
  implementation_source: mantine
  implementation_component: 'Mantine: Stack + HTML drag and drop'
  task_template: drag_operation
  browsergym_goal: Drag the packing steps into alphabetical order.
  scene_context: {theme: light, spacing: comfortable, layout: settings_panel, placement: bottom_left,
    scale: default, instances: 1, guidance: text, clutter: medium}
  difficulty:
    difficulty_bucket: hard
    tier: L2
    axes_ratings: {precision_requirement: 3, target_acquisition: 1, density_choice_interference: 2, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target order.
    canonical_predicate:
      predicate_type: equals
      target_state:
        order: [Label, Pack, Pick, Weigh]
