- id: dialog_modal-antd-T91
  name: Archive the project, and confirm it
  canonical_type: dialog_modal
  implementation_source: antd
  implementation_component: 'AntD: Modal'
  task_template: confirm_cancel
  browsergym_goal: Archive the project, and confirm it.
  scene_context: {theme: light, spacing: compact, layout: dashboard, placement: center, scale: default,
    instances: 1, guidance: text, clutter: none}
  difficulty:
    difficulty_bucket: mid
    tier: L1
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 1, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target choice.
    canonical_predicate:
      predicate_type: equals
      target_state: {choice: archive}
