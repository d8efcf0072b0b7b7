- id: date_input_text-mui-T91
  name: Move the collection to 15 August 2024
  canonical_type: date_input_text
  implementation_source: mui
  implementation_component: 'MUI: TextField (date)'
  task_template: enter_formatted
  browsergym_goal: Move the collection to 15 August 2024.
  scene_context: {theme: light, spacing: comfortable, layout: form_section, placement: top_left, scale: large,
    instances: 1, guidance: text, clutter: none}
  difficulty:
    difficulty_bucket: easy
    tier: L0
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 1, depth_layering: 1,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target date.
    canonical_predicate:
      predicate_type: equals
      target_state: {date: '2024-08-15'}
