- id: tree_view-antd-T91
  name: Select the Yearly folder, under Reports
  canonical_type: tree_view
  implementation_source: antd
  implementation_component: 'AntD: Tree'
  task_template: hierarchical_path_select
  browsergym_goal: Select the Yearly folder, under Reports.
  scene_context: {theme: light, spacing: comfortable, layout: settings_panel, placement: top_left, scale: large,
    instances: 1, guidance: text, clutter: medium}
  difficulty:
    difficulty_bucket: mid
    tier: L1
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 2, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target path.
    canonical_predicate:
      predicate_type: equals
      target_state: {path: Reports/Yearly}
- id: tree_view-mantine-T91
  name: Find the Leases folder and select it
  canonical_type: tree_view
  implementation_source: mantine
  implementation_component: 'Mantine: Tree'
  task_template: hierarchical_path_select
  browsergym_goal: Find the Leases folder and select it.
  scene_context: {theme: light, spacing: comfortable, layout: isolated_card, placement: center, scale: default,
    instances: 1, guidance: text, clutter: none}
  difficulty:
    difficulty_bucket: mid
    tier: L1
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 1, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target path.
    canonical_predicate:
      predicate_type: equals
      target_state: {path: Contracts/Leases}
