import { hasBubblewrap } from "../support/bubblewrap.ts";

/** The simulated shell, a real one in which paths are the workspace's, and one in which they are not. */
export const PROVIDERS = ["just-bash", ...(hasBubblewrap ? ["bubblewrap"] : []), "local"];
