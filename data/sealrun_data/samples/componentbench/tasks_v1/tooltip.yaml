- id: tooltip-mui-T91
  name: Show the tooltip that explains the warranty
  canonical_type: tooltip
  implementation_source: mui
  implementation_component: 'MUI: Tooltip'
  task_template: open_overlay
  browsergym_goal: Show the tooltip that explains the warranty.
  scene_context: {theme: dark, spacing: comfortable, layout: isolated_card, placement: center, scale: default,
    instances: 1, guidance: text, clutter: medium}
  difficulty:
    difficulty_bucket: easy
    tier: L0
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 2, depth_layering: 1,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target tooltip.
    canonical_predicate:
      predicate_type: equals
      target_state: {tooltip: Warranty}
