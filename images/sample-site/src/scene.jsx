// Arranges a widget as its task's scene_context says, with the library's own cards and buttons.
const PLACES = {
  center: ["center", "center"],
  top_left: ["flex-start", "flex-start"],
  top_right: ["flex-start", "flex-end"],
  bottom_left: ["flex-end", "flex-start"],
  bottom_right: ["flex-end", "flex-end"],
};
const DISTRACTIONS = { none: 0, low: 1, medium: 3, high: 5 };
const DECOYS = ["Export", "Share", "Print", "Refresh", "Help"];
const SECTIONS = ["General", "Members", "Billing", "Security"];
const FIGURES = { "Open orders": 128, "Late deliveries": 7, "Returns this week": 19 };

export function Scene({ scene, title, library: { Panel, Action, Field }, children }) {
  const [alignItems, justifyContent] = PLACES[scene.placement];
  const dark = scene.theme === "dark";
  const style = {
    alignItems,
    justifyContent,
    background: dark ? "#101114" : "#f3f4f6",
    color: dark ? "#e6e6e6" : "#1f1f1f",
    "--gap": scene.spacing === "compact" ? "6px" : "16px",
  };
  const decoys = DECOYS.slice(0, DISTRACTIONS[scene.clutter]);
  return (
    <main style={style}>
      {scene.layout === "settings_panel" && (
        <Panel title="Settings">
          <nav className="stack">
            {SECTIONS.map((name) => <Action key={name}>{name}</Action>)}
          </nav>
        </Panel>
      )}
      {scene.layout === "dashboard" && (
        <div className="stack">
          {Object.entries(FIGURES).map(([name, n]) => <Panel key={name} title={name}>{n}</Panel>)}
        </div>
      )}
      <div style={{ width: 520 }}>
        <Panel title={title}>
          <div className="stack">
            {scene.layout === "form_section" && <Field label="Reference" />}
            {children}
            {scene.layout === "form_section" && <Field label="Comment" />}
            {decoys.length > 0 && (
              <div className="row">{decoys.map((name) => <Action key={name}>{name}</Action>)}</div>
            )}
          </div>
        </Panel>
      </div>
    </main>
  );
}
