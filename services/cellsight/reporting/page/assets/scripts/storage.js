// What the browser keeps for this report, through reloads and reruns.

import { data } from "#data";

// All files share one storage in most browsers, so the key names the report and its sample. A chip
// is known by its picture, so that its decisions outlast the arrival of its counts.
const REPORT_KEY = JSON.stringify([
  "cellsight review 1",
  data.review.subject || data.review.type_subject,
  location.pathname,
]);

/** One kept value. `read()` gives null if there is none, and `write(value)` false if it was refused. */
export function keptValue(name = "") {
  const key = `${REPORT_KEY} ${name}`.trim();
  return {
    read() {
      try {
        return JSON.parse(localStorage.getItem(key));
      } catch {
        return null;
      }
    },
    write(value) {
      try {
        if (value.length) localStorage.setItem(key, JSON.stringify(value));
        else localStorage.removeItem(key);
        return true;
      } catch {
        return false;
      }
    },
    /** Calls `listener` when another tab changes the value. */
    watch(listener) {
      addEventListener("storage", (event) => event.key === key && listener());
    },
  };
}
