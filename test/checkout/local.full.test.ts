import { checkoutSuites } from "./suites.ts";

checkoutSuites("local");
