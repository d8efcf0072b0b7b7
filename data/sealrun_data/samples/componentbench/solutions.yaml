# For the scripted model. `find` and `onto` are patterns for a line of the accessibility tree.
pagination-antd-T91:
- {action: click, find: listitem "4"}
pagination-mui-T91:
- {action: click, find: page 5"}
- {action: click, find: page 6"}
pagination-mantine-T91:
- {action: click, find: button "20"}
- {action: click, find: button "19"}
accordion-antd-T91:
- {action: click, find: button.*Returns}
- {action: click, find: button.*Delivery}
accordion-mui-T91:
- {action: click, find: button "Warranty}
accordion-mantine-T91:
- {action: click, find: button "Delivery}
text_input-antd-T91:
- {action: fill, find: textbox "Display name", value: Harbour depot}
- {action: click, find: button "Save"}
text_input-mui-T91:
- {action: fill, find: textbox "Short code", value: ZH-7}
- {action: click, find: button "Save"}
text_input-mantine-T91:
- {action: fill, find: textbox "Display name", value: 北仓 📦}
- {action: clear, find: textbox "Short code"}
- {action: click, find: button "Save"}
checkbox_group-antd-T91:
- {action: click, find: checkbox "Post"}
checkbox_group-mui-T91:
- {action: click, find: checkbox "Phone call"}
- {action: click, find: checkbox "Email"}
checkbox_group-mantine-T91:
- {action: click, find: checkbox "Text message"}
select_custom_single-antd-T91:
- {action: click, find: combobox "Carrier"}
- {action: click, find: option "Night train"}
select_custom_single-mui-T91:
- {action: click, find: combobox "Carrier}
- {action: click, find: option "River barge"}
select_custom_single-mantine-T91:
- {action: click, find: textbox "Carrier"}
- {action: click, find: option "Cargo van"}
autocomplete_restricted-antd-T91:
- {action: fill, find: combobox "City", value: Lis}
- {action: click, find: option "Lisbon"}
autocomplete_restricted-mui-T91:
- {action: click, find: combobox "City"}
- {action: click, find: option "Lima"}
autocomplete_restricted-mantine-T91:
- {action: fill, find: textbox "City", value: Lj}
- {action: click, find: option "Ljubljana"}
tree_view-antd-T91:
- {action: click, find: treeitem.*Reports}
- {action: click, find: treeitem.*Yearly}
menu-mui-T91:
- {action: click, find: button "Contracts"}
- {action: click, find: button "Suppliers"}
tree_view-mantine-T91:
- {action: click, find: treeitem.*Contracts}
- {action: click, find: treeitem "Leases"}
slider_single-antd-T91:
- {action: click, find: 'generic.*: "50"'}
slider_single-mui-T91:
- {action: press, find: slider "Volume", key: ArrowRight}
- {action: press, find: slider "Volume", key: ArrowRight}
slider_single-mantine-T91:
- {action: press, find: slider "Volume", key: End}
- {action: press, find: slider "Volume", key: ArrowLeft}
date_picker_single-antd-T91:
- {action: click, find: textbox "Collection date"}
- {action: click, find: cell "21"}
date_input_text-mui-T91:
- {action: fill, find: textbox "Collection date", value: '2024-08-15'}
date_picker_single-mantine-T91:
- {action: click, find: button "Collection date"}
- {action: click, find: button "29 March 2024"}
dialog_modal-antd-T91:
- {action: click, find: button "Archive project"}
- {action: click, find: button "Archive now"}
tooltip-mui-T91:
- {action: hover, find: button "Warranty"}
drawer-mantine-T91:
- {action: click, find: button "Manage project"}
- {action: click, find: button "Pause project"}
data_table_sortable-antd-T91:
- {action: click, find: columnheader "Stock}
- {action: click, find: columnheader "Stock}
data_table_sortable-mui-T91:
- {action: click, find: button "Price"}
data_table_sortable-mantine-T91:
- {action: click, find: button "Item}
- {action: click, find: button "Item}
clipboard_copy-antd-T91:
- {action: click, find: button "Copy live key"}
clipboard_copy-mui-T91:
- {action: click, find: button "Copy test key"}
clipboard_copy-mantine-T91:
- {action: click, find: button "Copy live key"}
drag_drop_sortable_list-antd-T91:
- {action: drag_and_drop, find: listitem.*Weigh, onto: listitem.*Pick}
drag_drop_sortable_list-mui-T91:
- {action: drag_and_drop, find: listitem.*Label, onto: listitem.*Weigh}
drag_drop_sortable_list-mantine-T91:
- {action: drag_and_drop, find: listitem.*Label, onto: listitem.*Pick}
- {action: drag_and_drop, find: listitem.*Pack, onto: listitem.*Pick}
json_editor-antd-T91:
- {action: fill, find: textbox "JSON", value: '{"retries": 5, "verbose": false}'}
- {action: click, find: button "Apply"}
json_editor-mui-T91:
- {action: fill, find: textbox "JSON", value: '{"retries": 1, "verbose": true}'}
- {action: click, find: button "Apply"}
json_editor-mantine-T91:
- {action: fill, find: textbox "JSON", value: '{"retries": 1, "verbose": false, "queue": "slow"}'}
- {action: click, find: button "Apply"}
