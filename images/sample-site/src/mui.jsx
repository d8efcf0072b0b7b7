import {
  Accordion, AccordionDetails, AccordionSummary, Autocomplete, Button, Card, CardContent,
  CardHeader, Checkbox, Chip, Collapse, FormControlLabel, FormGroup, List, ListItem,
  ListItemButton, MenuItem, Pagination, Slider, Table, TableBody, TableCell, TableHead, TableRow,
  TableSortLabel, TextField, ThemeProvider, Tooltip, createTheme,
} from "@mui/material";
import { useMemo, useState } from "react";
import * as shared from "./shared.jsx";

const toggled = (list, item) =>
  list.includes(item) ? list.filter((each) => each !== item) : [...list, item];

export function Theme({ scene, children }) {
  const theme = useMemo(() => createTheme({
    palette: { mode: scene.theme },
    spacing: scene.spacing === "compact" ? 4 : 8,
    typography: { fontSize: { small: 12, default: 14, large: 17 }[scene.scale] },
    // A focused button's ripple never rests, so no two screenshots would be alike.
    components: { MuiButtonBase: { defaultProps: { disableRipple: true } } },
  }), [scene]);
  return <ThemeProvider theme={theme}>{children}</ThemeProvider>;
}
export const Panel = ({ title, children }) => (
  <Card><CardHeader title={title} /><CardContent>{children}</CardContent></Card>
);
export const Action = (props) => <Button variant="outlined" {...props} />;
export const Field = TextField;

function Questions({ report }) {
  const [open, setOpen] = shared.useReported(["Delivery"], report, "open");
  return (
    <div>
      {Object.entries(shared.TOPICS).map(([topic, text]) => (
        <Accordion key={topic} expanded={open.includes(topic)}
          onChange={() => setOpen(toggled(open, topic))}>
          <AccordionSummary expandIcon="▾">{topic}</AccordionSummary>
          <AccordionDetails>{text}</AccordionDetails>
        </Accordion>
      ))}
    </div>
  );
}

function Channels({ report }) {
  const [checked, setChecked] = shared.useReported(["Email"], report, "checked");
  return (
    <FormGroup>
      {shared.CHANNELS.map((name) => (
        <FormControlLabel key={name} label={name} control={<Checkbox />}
          checked={checked.includes(name)} onChange={() => setChecked(toggled(checked, name))} />
      ))}
    </FormGroup>
  );
}

function Folders({ report }) {
  const [open, setOpen] = useState([]);
  const [path, setPath] = shared.useReported("", report, "path");
  return (
    <List component="nav">
      {Object.entries(shared.FOLDERS).map(([folder, names]) => (
        <div key={folder}>
          <ListItemButton aria-expanded={open.includes(folder)}
            onClick={() => setOpen(toggled(open, folder))}>{folder}</ListItemButton>
          <Collapse in={open.includes(folder)} unmountOnExit>
            {names.map((name) => (
              <ListItemButton key={name} sx={{ pl: 5 }} selected={path === `${folder}/${name}`}
                onClick={() => setPath(`${folder}/${name}`)}>{name}</ListItemButton>
            ))}
          </Collapse>
        </div>
      ))}
    </List>
  );
}

function Stock({ report }) {
  const [rows, sort, toggle] = shared.useSorting(report);
  return (
    <Table>
      <TableHead>
        <TableRow>
          {shared.COLUMNS.map((name) => (
            <TableCell key={name} sortDirection={sort.column === name && sort.direction}>
              <TableSortLabel active={sort.column === name} direction={sort.direction}
                onClick={() => toggle(name)}>{name}</TableSortLabel>
            </TableCell>
          ))}
        </TableRow>
      </TableHead>
      <TableBody>
        {rows.map((row) => (
          <TableRow key={row.Item}>
            {shared.COLUMNS.map((name) => <TableCell key={name}>{row[name]}</TableCell>)}
          </TableRow>
        ))}
      </TableBody>
    </Table>
  );
}

export const widgets = {
  pagination: ["Orders", ({ report }) => (
    <Pagination count={20} onChange={(_, page) => report({ page })} />
  )],
  accordion: ["Questions", Questions],
  text_input: ["Depot", shared.contactForm(Field, Action)],
  checkbox_group: ["Contact channels", Channels],
  select_custom_single: ["Shipping", ({ report }) => (
    <TextField select label="Carrier" defaultValue=""
      onChange={(event) => report({ carrier: event.target.value })}>
      {shared.CARRIERS.map((name) => <MenuItem key={name} value={name}>{name}</MenuItem>)}
    </TextField>
  )],
  autocomplete_restricted: ["Destination", ({ report }) => (
    <Autocomplete options={shared.CITIES} onChange={(_, city) => report({ city })}
      renderInput={(props) => <TextField {...props} label="City" />} />
  )],
  menu: ["Folders", Folders],
  slider_single: ["Volume", ({ report }) => (
    <Slider aria-label="Volume" defaultValue={20} step={5} valueLabelDisplay="on"
      onChangeCommitted={(_, value) => report({ value })} />
  )],
  date_input_text: ["Collection", ({ report }) => (
    <TextField type="date" label="Collection date" defaultValue="2024-03-04"
      onChange={(event) => report({ date: event.target.value })} />
  )],
  tooltip: ["Service terms", ({ report }) => (
    <div className="row">
      {Object.entries(shared.TOPICS).map(([topic, text]) => (
        <Tooltip key={topic} title={text} describeChild onOpen={() => report({ tooltip: topic })}>
          <Chip label={topic} clickable />
        </Tooltip>
      ))}
    </div>
  )],
  data_table_sortable: ["Stock", Stock],
  clipboard_copy: ["Access keys", shared.keyList(({ label, text, onCopy }) => (
    <Button onClick={() => navigator.clipboard.writeText(text).then(onCopy)}>{label}</Button>
  ))],
  drag_drop_sortable_list: ["Packing steps", shared.sortableList(
    List, (props) => <ListItem divider {...props} />,
  )],
  json_editor: ["Job settings", shared.jsonEditor(({ value, onChange }) => (
    <TextField label="JSON" multiline rows={6} value={value}
      onChange={(event) => onChange(event.target.value)} />
  ), Action)],
};
