- id: drawer-mantine-T91
  name: Pause the project
  canonical_type: drawer
  implementation_source: mantine
  implementation_component: 'Mantine: Drawer'
  task_template: confirm_cancel
  browsergym_goal: Pause the project. Do not archive it.
  scene_context: {theme: light, spacing: comfortable, layout: form_section, placement: center, scale: default,
    instances: 1, guidance: text, clutter: high}
  difficulty:
    difficulty_bucket: mid
    tier: L1
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 3, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target choice.
    canonical_predicate:
      predicate_type: equals
      target_state: {choice: pause}
