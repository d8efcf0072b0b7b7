// Loads the task named in the URL. The page reports its state; only the server knows the target.
import { useState } from "react";
import { createRoot } from "react-dom/client";
import { Scene } from "./scene.jsx";

const LIBRARIES = {
  antd: () => import("./antd.jsx"),
  mui: () => import("./mui.jsx"),
  mantine: () => import("./mantine.jsx"),
};
const id = decodeURIComponent(location.pathname.split("/").pop());
const query = new URLSearchParams(location.search);

function Page({ task, library }) {
  const [done, setDone] = useState(false);
  async function report(state) {
    const reply = await fetch(`/api/check/${id}`, { method: "POST", body: JSON.stringify(state) });
    if (!(await reply.json()).passed || done) return;
    document.documentElement.dataset.taskDone = "true";
    window.__COMPONENT_BENCH_TASK_DONE__ = true;
    dispatchEvent(new CustomEvent("componentbench:task-success", { detail: { taskId: id } }));
    setDone(true);
  }
  const [title, Widget] = library.widgets[task.canonical_type];
  return (
    <library.Theme scene={task.scene_context}>
      {done && <div id="cb-success-banner">Task completed</div>}
      {query.get("mode") !== "benchmark" && <header>{task.browsergym_goal}</header>}
      <Scene scene={task.scene_context} title={title} library={library}>
        <Widget report={report} />
      </Scene>
    </library.Theme>
  );
}

const listing = await fetch(`/api/tasks/${id.split("-")[0]}?bench=${query.get("bench") ?? "v1"}`);
const task = (await listing.json()).find((each) => each.id === id);
const library = task && (await LIBRARIES[task.implementation_source]());
createRoot(document.getElementById("root")).render(
  task ? <Page task={task} library={library} /> : `Error: Task not found: ${id}`,
);
