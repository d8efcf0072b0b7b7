- id: menu-mui-T91
  name: Select the Suppliers folder, under Contracts
  canonical_type: menu
  implementation_source: mui
  implementation_component: 'MUI: List + Collapse'
  task_template: hierarchical_path_select
  browsergym_goal: Select the Suppliers folder, under Contracts.
  scene_context: {theme: dark, spacing: comfortable, layout: dashboard, placement: bottom_right, scale: default,
    instances: 1, guidance: text, clutter: high}
  difficulty:
    difficulty_bucket: mid
    tier: L1
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 3, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target path.
    canonical_predicate:
      predicate_type: equals
      target_state: {path: Contracts/Suppliers}
