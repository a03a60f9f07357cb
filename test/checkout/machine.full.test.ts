import { machineSuites } from "./machine/suites.ts";
import { PROVIDER } from "./rig.ts";

machineSuites(PROVIDER);
