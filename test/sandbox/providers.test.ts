import { providerSuites } from "./providers.ts";

providerSuites();
