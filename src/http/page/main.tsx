// The history page. scripts/build-page.js makes one file of it.
import { render } from "preact";
import { App } from "./app.tsx";
import { listenForKeys } from "./keys.ts";

listenForKeys();
render(<App />, document.body);
