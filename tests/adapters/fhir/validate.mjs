// Validates NDJSON on standard input with Medplum, and prints a JSON array of the faults.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const require = createRequire(`${process.env.WARDWATCH_NODE_TOOLS}/`);
const { indexStructureDefinitionBundle, validateResource } = require("@medplum/core");
const { readJson } = require("@medplum/definitions");

for (const name of ["types", "resources"]) indexStructureDefinitionBundle(readJson(`fhir/r4/profiles-${name}.json`));

const faults = [];
for (const line of readFileSync(0, "utf8").split("\n").filter(Boolean)) {
  try {
    faults.push(...validateResource(JSON.parse(line)).map((issue) => issue.details.text));
  } catch (error) {
    faults.push(error.message);
  }
}
console.log(JSON.stringify(faults));
