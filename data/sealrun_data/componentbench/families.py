"""The 14 families of component types. The release's own files do not list them."""

_TYPES = {
    "command_navigation": (
        "button icon_button link menu_button split_button toolbar breadcrumb pagination stepper "
        "tabs"
    ),
    "disclosure_progressive": (
        "accordion collapsible_disclosure carousel feed_infinite_scroll window_splitter"
    ),
    "text_entry": (
        "text_input textarea password_input search_input number_input_spinbutton masked_input "
        "pin_input_otp tags_input mentions_input inline_editable_text"
    ),
    "discrete_choice": (
        "checkbox checkbox_tristate checkbox_group radio_group switch segmented_control "
        "toggle_button toggle_button_group_multi rating"
    ),
    "list_selection": (
        "listbox_single listbox_multi select_native select_custom_single select_custom_multi "
        "select_with_search transfer_list"
    ),
    "combobox_autocomplete": (
        "combobox_editable_single combobox_editable_multi autocomplete_restricted "
        "autocomplete_freeform"
    ),
    "hierarchical_navigation": (
        "menu menubar context_menu tree_view tree_select tree_grid cascader"
    ),
    "continuous_precision": (
        "slider_single slider_range meter progress_bar color_swatch_picker color_text_input "
        "color_picker_2d alpha_slider"
    ),
    "datetime": (
        "date_input_text date_picker_single date_picker_range time_input_text time_picker "
        "datetime_picker_single datetime_picker_range calendar_embedded"
    ),
    "overlays_transient": (
        "dialog_modal alert_dialog_confirm drawer popover tooltip hover_card toast_snackbar "
        "notification_center tour_teaching_tip"
    ),
    "structured_data": (
        "table_static data_table_sortable data_table_filterable data_table_paginated "
        "data_grid_editable data_grid_row_selection virtual_list"
    ),
    "files_clipboard": (
        "file_upload_button file_dropzone file_list_manager download_trigger clipboard_copy"
    ),
    "dragdrop_workspace": (
        "drag_drop_sortable_list drag_drop_between_lists kanban_board_drag_drop resizable_columns"
    ),
    "advanced_editors": ("rich_text_editor code_editor markdown_editor json_editor"),
}
FAMILY_OF = {name: family for family, names in _TYPES.items() for name in names.split()}
