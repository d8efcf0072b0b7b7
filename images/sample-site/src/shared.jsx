// Content and behaviour that the three libraries' widgets have in common.
import { useRef, useState } from "react";

export const TOPICS = {
  Delivery: "Parcels leave the depot every weekday.",
  Returns: "Send an item back within 30 days.",
  Warranty: "Tools are covered for two years.",
  Invoices: "A copy is kept with every order.",
};
export const CHANNELS = ["Email", "Text message", "Phone call", "Post"];
export const CARRIERS = ["Bicycle courier", "Cargo van", "Night train", "River barge", "Air freight"];
export const CITIES = ["Lagos", "La Paz", "Lima", "Linz", "Lisbon", "Ljubljana", "Lyon", "Oslo"];
export const FOLDERS = { Contracts: ["Leases", "Suppliers"], Reports: ["Monthly", "Yearly"] };
export const KEYS = { "Test key": "test-4471", "Live key": "live-9026" };
export const COLUMNS = ["Item", "Stock", "Price"];
export const STOCK = [
  { Item: "Hinge", Stock: 40, Price: 3 },
  { Item: "Bracket", Stock: 12, Price: 8 },
  { Item: "Pulley", Stock: 75, Price: 5 },
];

export function useReported(initial, report, key) {
  const [value, setValue] = useState(initial);
  return [value, (next) => (setValue(next), report({ [key]: next }))];
}

export function useSorting(report) {
  const [sort, setSort] = useReported({}, report, "sort");
  const sign = sort.direction === "desc" ? -1 : 1;
  const rows = STOCK.toSorted((a, b) => (a[sort.column] > b[sort.column] ? sign : -sign));
  const toggle = (column) =>
    setSort({ column, direction: sort.column === column && sign > 0 ? "desc" : "asc" });
  return [sort.column ? rows : STOCK, sort, toggle];
}

export const contactForm = (Field, Action) => function ContactForm({ report }) {
  const [names, setNames] = useState({ display_name: "North depot", short_code: "ND-1" });
  const bind = (key) => ({
    value: names[key],
    onChange: (event) => setNames({ ...names, [key]: event.target.value }),
  });
  return (
    <>
      <Field label="Display name" {...bind("display_name")} />
      <Field label="Short code" {...bind("short_code")} />
      <Action onClick={() => report(names)}>Save</Action>
    </>
  );
};

export const sortableList = (List, Item) => function SortableList({ report }) {
  const [order, setOrder] = useReported(["Pick", "Pack", "Label", "Weigh"], report, "order");
  const dragged = useRef();
  const handlers = (name, index) => ({
    draggable: true,
    style: { cursor: "grab" },
    onDragStart: () => (dragged.current = name),
    onDragOver: (event) => event.preventDefault(),
    onDrop: () =>
      setOrder(order.filter((n) => n !== dragged.current).toSpliced(index, 0, dragged.current)),
  });
  return <List>{order.map((n, i) => <Item key={n} {...handlers(n, i)}>{n}</Item>)}</List>;
};

export const jsonEditor = (Editor, Action) => function JsonEditor({ report }) {
  const [text, setText] = useState(JSON.stringify({ retries: 1, verbose: false }, null, 2));
  const [problem, setProblem] = useState("");
  function apply() {
    try {
      report({ document: JSON.parse(text) });
      setProblem("");
    } catch {
      setProblem("This is not valid JSON.");
    }
  }
  return (
    <>
      <Editor value={text} onChange={setText} />
      {problem && <div role="alert">{problem}</div>}
      <Action onClick={apply}>Apply</Action>
    </>
  );
};

export const keyList = (Copy) => ({ report }) =>
  Object.entries(KEYS).map(([name, key]) => (
    <div className="row" key={name}>
      <span>{name}: <code>{key}</code></span>
      <Copy label={`Copy ${name.toLowerCase()}`} text={key} onCopy={() => report({ copied: key })} />
    </div>
  ));
