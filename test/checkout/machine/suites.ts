import { describe } from "vitest";
import { neverInSilence, savedByItself } from "./background.ts";
import { delivered } from "./delivery.ts";
import { oneInstant } from "./instant.ts";
import { services } from "./services.ts";

/** The rules of docs/design/machines.md that show in a workspace. */
export function machineSuites(type: string): void {
  describe("a revision is one instant", () => oneInstant(type));
  describe("background work is saved by itself", () => savedByItself(type));
  describe("unsaved work is never dropped in silence", () => neverInSilence(type));
  describe("changes reach running programs", () => delivered(type));
  describe("a service runs on one machine", () => services(type));
}
