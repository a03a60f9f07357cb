import { expect, it } from "vitest";
import { text } from "../checkout/rig.ts";
import { remoteSite } from "../remote/contract.ts";
import { describeAsOtherUser, NOBODY } from "../support/other-user.ts";
import { emulatedMicrovm } from "./microvm.ts";

const kind = emulatedMicrovm();

describeAsOtherUser(() => {
  it("microvm boots, runs a command as that user, and commits", async () => {
    const { sh, fs, manager } = await remoteSite(kind).next();
    await sh("id -u >user; git init -q; git add user; git commit -qm first");
    expect(await text(fs, "user")).toBe(`${NOBODY}\n`);
    await manager.close();
    expect(await kind.leftovers()).toEqual([]);
  });
});
