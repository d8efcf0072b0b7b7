import {
  AutoComplete, Button, Card, Checkbox, Collapse, ConfigProvider, DatePicker, Input, List, Modal,
  Pagination, Select, Slider, Table, Tree, Typography, theme,
} from "antd";
import dayjs from "dayjs";
import { useState } from "react";
import * as shared from "./shared.jsx";

const asOptions = (values) => values.map((value) => ({ value }));

export function Theme({ scene, children }) {
  const algorithm = [scene.theme === "dark" ? theme.darkAlgorithm : theme.defaultAlgorithm];
  if (scene.spacing === "compact") algorithm.push(theme.compactAlgorithm);
  const size = scene.scale === "default" ? "middle" : scene.scale;
  return <ConfigProvider theme={{ algorithm }} componentSize={size}>{children}</ConfigProvider>;
}
export const Panel = Card;
export const Action = Button;
export const Field = ({ label, ...props }) => <label>{label}<Input {...props} /></label>;

function Archive({ report }) {
  const [open, setOpen] = useState(false);
  const close = (choice) => () => (setOpen(false), report({ choice }));
  return (
    <>
      <Button onClick={() => setOpen(true)}>Archive project</Button>
      <Modal title="Archive this project?" open={open} okText="Archive now"
        onOk={close("archive")} onCancel={close("cancel")}>
        Members keep read access.
      </Modal>
    </>
  );
}

export const widgets = {
  pagination: ["Orders", ({ report }) => (
    <Pagination total={200} showSizeChanger={false} onChange={(page) => report({ page })} />
  )],
  accordion: ["Questions", ({ report }) => (
    <Collapse defaultActiveKey={["Delivery"]} onChange={(open) => report({ open })}
      items={Object.entries(shared.TOPICS).map(([key, children]) => ({ key, label: key, children }))} />
  )],
  text_input: ["Depot", shared.contactForm(Field, Action)],
  checkbox_group: ["Contact channels", ({ report }) => (
    <Checkbox.Group options={shared.CHANNELS} defaultValue={["Email"]}
      onChange={(checked) => report({ checked })} />
  )],
  select_custom_single: ["Shipping", ({ report }) => (
    <Select aria-label="Carrier" placeholder="Carrier" virtual={false}
      options={asOptions(shared.CARRIERS)} onChange={(carrier) => report({ carrier })} />
  )],
  autocomplete_restricted: ["Destination", ({ report }) => (
    <AutoComplete aria-label="City" placeholder="City" virtual={false} filterOption
      options={asOptions(shared.CITIES)} onSelect={(city) => report({ city })} />
  )],
  tree_view: ["Folders", ({ report }) => (
    <Tree blockNode onSelect={([path]) => report({ path })} expandAction="click"
      treeData={Object.entries(shared.FOLDERS).map(([key, names]) => ({
        key, title: key, children: names.map((title) => ({ key: `${key}/${title}`, title })),
      }))} />
  )],
  slider_single: ["Volume", ({ report }) => (
    <Slider ariaLabelForHandle="Volume" defaultValue={20} step={5} marks={{ 0: 0, 50: 50, 100: 100 }}
      onChangeComplete={(value) => report({ value })} />
  )],
  date_picker_single: ["Collection", ({ report }) => (
    <DatePicker aria-label="Collection date" defaultValue={dayjs("2024-03-04")}
      onChange={(_, date) => report({ date })} />
  )],
  dialog_modal: ["Project", Archive],
  data_table_sortable: ["Stock", ({ report }) => (
    <Table rowKey="Item" dataSource={shared.STOCK} pagination={false} showSorterTooltip={false}
      columns={shared.COLUMNS.map((title) => ({
        title, dataIndex: title, sorter: (a, b) => (a[title] > b[title] ? 1 : -1),
      }))}
      onChange={(_, __, { field, order }) =>
        report({ sort: { column: field, direction: order?.replace("end", "") } })} />
  )],
  clipboard_copy: ["Access keys", shared.keyList(({ label, text, onCopy }) => (
    <Typography.Text copyable={{ text, onCopy, tooltips: [label, "Copied"] }} />
  ))],
  drag_drop_sortable_list: ["Packing steps", shared.sortableList(
    (props) => <List bordered {...props} />, List.Item,
  )],
  json_editor: ["Job settings", shared.jsonEditor(({ value, onChange }) => (
    <Input.TextArea aria-label="JSON" rows={6} value={value}
      onChange={(event) => onChange(event.target.value)} />
  ), Action)],
};
