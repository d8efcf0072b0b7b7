- id: data_table_sortable-antd-T91
  name: Sort the table by stock, largest first
  canonical_type: data_table_sortable
  implementation_source: antd
  implementation_component: 'AntD: Table'
  task_template: table_operation
  browsergym_goal: Sort the table by stock, largest first.
  scene_context: {theme: dark, spacing: comfortable, layout: settings_panel, placement: top_right, scale: small,
    instances: 1, guidance: text, clutter: none}
  difficulty:
    difficulty_bucket: mid
    tier: L1
    axes_ratings: {precision_requirement: 1, target_acquisition: 2, density_choice_interference: 1, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target sort.
    canonical_predicate:
      predicate_type: equals
      target_state:
        sort: {column: Stock, direction: desc}
- id: data_table_sortable-mui-T91
  name: Sort the table by price, cheapest first
  canonical_type: data_table_sortable
  implementation_source: mui
  implementation_component: 'MUI: Table + TableSortLabel'
  task_template: table_operation
  browsergym_goal: Sort the table by price, cheapest first.
  scene_context: {theme: light, spacing: comfortable, layout: dashboard, placement: bottom_left, scale: default,
    instances: 1, guidance: text, clutter: low}
  difficulty:
    difficulty_bucket: easy
    tier: L0
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 1, depth_layering: 1,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target sort.
    canonical_predicate:
      predicate_type: equals
      target_state:
        sort: {column: Price, direction: asc}
- id: data_table_sortable-mantine-T91
  name: Sort the table by item, from Z to A
  canonical_type: data_table_sortable
  implementation_source: mantine
  implementation_component: 'Mantine: Table'
  task_template: table_operation
  browsergym_goal: Sort the table by item, from Z to A.
  scene_context: {theme: light, spacing: compact, layout: isolated_card, placement: top_left, scale: large,
    instances: 1, guidance: text, clutter: none}
  difficulty:
    difficulty_bucket: mid
    tier: L1
    axes_ratings: {precision_requirement: 1, target_acquisition: 1, density_choice_interference: 1, depth_layering: 2,
      feedback_dynamics: 1, semantic_observability: 1, disambiguation_load: 1}
  success_trigger:
    human_readable: The page reports the target sort.
    canonical_predicate:
      predicate_type: equals
      target_state:
        sort: {column: Item, direction: desc}
