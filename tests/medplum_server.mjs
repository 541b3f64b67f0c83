// Medplum's router and in-memory store on loopback. It validates each resource that is written.
// Under /member it refuses to create by PUT, as Medplum's server does for all but a super-admin.
import { createServer } from "node:http";
import { createRequire } from "node:module";

const require = createRequire(`${process.env.WARDWATCH_NODE_TOOLS}/`);
const core = require("@medplum/core");
const { readJson } = require("@medplum/definitions");
const { FhirRouter, MemoryRepository } = require("@medplum/fhir-router");

core.indexStructureDefinitionBundle(readJson("fhir/r4/profiles-types.json"));
core.indexStructureDefinitionBundle(readJson("fhir/r4/profiles-resources.json"));
core.indexSearchParameterBundle(readJson("fhir/r4/search-parameters.json"));
const router = new FhirRouter();
const repository = new MemoryRepository();

createServer(async (request, response) => {
  const text = Buffer.concat(await request.toArray()).toString();
  const body = text ? JSON.parse(text) : undefined;
  try {
    if (body) core.validateResource(body);
    const url = request.url.replace(/^\/member/, "");
    if (url !== request.url && request.method === "PUT" && body.id) {
      await repository.readResource(body.resourceType, body.id);
    }
    const asked = { method: request.method, url, pathname: "", body, params: {}, query: {} };
    const [outcome, resource] = await router.handleRequest(asked, repository);
    response.writeHead(core.getStatus(outcome)).end(JSON.stringify(resource ?? outcome));
  } catch (error) {
    response.writeHead(400).end(JSON.stringify(core.normalizeOperationOutcome(error)));
  }
}).listen(Number(process.argv[2]), "127.0.0.1");
