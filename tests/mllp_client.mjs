// Sends the JSON list of messages on standard input with Medplum's client, and prints each answer's MSA-1.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const tools = createRequire(`${process.env.WARDWATCH_NODE_TOOLS}/`);
const { Hl7Client } = tools("@medplum/hl7");
const { Hl7Message } = createRequire(tools.resolve("@medplum/hl7"))("@medplum/core");

const client = new Hl7Client({ host: "127.0.0.1", port: Number(process.argv[2]) });
for (const text of JSON.parse(readFileSync(0, "utf8"))) {
  const ack = await client.sendAndWait(Hl7Message.parse(text));
  console.log(ack.getSegment("MSA").getField(1).toString());
}
await client.close();
