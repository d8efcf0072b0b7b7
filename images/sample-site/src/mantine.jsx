import {
  Accordion, Autocomplete, Button, Card, Checkbox, CopyButton, Drawer, JsonInput, MantineProvider,
  Pagination, Paper, Select, Slider, Stack, Table, TextInput, Title, Tree, UnstyledButton,
} from "@mantine/core";
import coreStyles from "@mantine/core/styles.css";
import { DatePickerInput } from "@mantine/dates";
import dateStyles from "@mantine/dates/styles.css";
import dayjs from "dayjs";
import { useState } from "react";
import * as shared from "./shared.jsx";

const TREE = Object.entries(shared.FOLDERS).map(([value, names]) => ({
  value, label: value, children: names.map((label) => ({ value: `${value}/${label}`, label })),
}));

export const Theme = ({ scene, children }) => (
  <MantineProvider forceColorScheme={scene.theme}
    theme={{ scale: { small: 0.85, default: 1, large: 1.15 }[scene.scale] }}>
    <style>{coreStyles + dateStyles}</style>
    {children}
  </MantineProvider>
);
export const Panel = ({ title, children }) => (
  <Card withBorder><Title order={4} mb="sm">{title}</Title>{children}</Card>
);
export const Action = (props) => <Button variant="default" {...props} />;
export const Field = TextInput;

function Project({ report }) {
  const [open, setOpen] = useState(false);
  const close = (choice) => () => (setOpen(false), report({ choice }));
  return (
    <>
      <Button onClick={() => setOpen(true)}>Manage project</Button>
      <Drawer title="Manage project" position="right" opened={open} onClose={close("cancel")}>
        <Stack>
          <Button onClick={close("pause")}>Pause project</Button>
          <Button onClick={close("archive")} color="red">Archive project</Button>
        </Stack>
      </Drawer>
    </>
  );
}

function Stock({ report }) {
  const [rows, sort, toggle] = shared.useSorting(report);
  const heading = (name) => (
    <UnstyledButton fw={700} onClick={() => toggle(name)}>
      {name} {sort.column === name && { asc: "▲", desc: "▼" }[sort.direction]}
    </UnstyledButton>
  );
  return <Table data={{ head: shared.COLUMNS.map(heading), body: rows.map(Object.values) }} />;
}

export const widgets = {
  pagination: ["Orders", ({ report }) => (
    <Pagination total={20} onChange={(page) => report({ page })} />
  )],
  accordion: ["Questions", ({ report }) => (
    <Accordion multiple defaultValue={["Delivery"]} onChange={(open) => report({ open })}>
      {Object.entries(shared.TOPICS).map(([topic, text]) => (
        <Accordion.Item key={topic} value={topic}>
          <Accordion.Control>{topic}</Accordion.Control>
          <Accordion.Panel>{text}</Accordion.Panel>
        </Accordion.Item>
      ))}
    </Accordion>
  )],
  text_input: ["Depot", shared.contactForm(Field, Action)],
  checkbox_group: ["Contact channels", ({ report }) => (
    <Checkbox.Group defaultValue={["Email"]} onChange={(checked) => report({ checked })}>
      <Stack>{shared.CHANNELS.map((n) => <Checkbox key={n} value={n} label={n} />)}</Stack>
    </Checkbox.Group>
  )],
  select_custom_single: ["Shipping", ({ report }) => (
    <Select label="Carrier" data={shared.CARRIERS} onChange={(carrier) => report({ carrier })} />
  )],
  autocomplete_restricted: ["Destination", ({ report }) => (
    <Autocomplete label="City" data={shared.CITIES} onOptionSubmit={(city) => report({ city })} />
  )],
  tree_view: ["Folders", ({ report }) => (
    <Tree data={TREE} selectOnClick renderNode={({ node, hasChildren, expanded, elementProps }) => (
      <div {...elementProps}
        onClick={(event) => (elementProps.onClick(event), report({ path: node.value }))}>
        {hasChildren && (expanded ? "▾ " : "▸ ")}{node.label}
      </div>
    )} />
  )],
  slider_single: ["Volume", ({ report }) => (
    <Slider thumbLabel="Volume" defaultValue={20} step={5} labelAlwaysOn mt="xl"
      onChangeEnd={(value) => report({ value })} />
  )],
  date_picker_single: ["Collection", ({ report }) => (
    <DatePickerInput label="Collection date" defaultValue={new Date(2024, 2, 4)}
      onChange={(date) => report({ date: dayjs(date).format("YYYY-MM-DD") })} />
  )],
  drawer: ["Project", Project],
  data_table_sortable: ["Stock", Stock],
  clipboard_copy: ["Access keys", shared.keyList(({ label, text, onCopy }) => (
    <CopyButton value={text}>
      {({ copy }) => <Button onClick={() => (copy(), onCopy())}>{label}</Button>}
    </CopyButton>
  ))],
  drag_drop_sortable_list: ["Packing steps", shared.sortableList(
    (props) => <Stack role="list" gap="xs" {...props} />,
    (props) => <Paper role="listitem" withBorder p="xs" {...props} />,
  )],
  json_editor: ["Job settings", shared.jsonEditor(
    (props) => <JsonInput label="JSON" rows={6} {...props} />, Action,
  )],
};
