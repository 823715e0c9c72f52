// What `run-eval` does, and the two calls that no command makes, through @salesforce/agents.
const { readFileSync } = require("node:fs");
const { Org } = require("@salesforce/core");
const agents = require("@salesforce/agents");

const calls = {
  async evaluate(org, specFile) {
    // The library addresses Salesforce's own host. Whatever the host, the request goes to the instance.
    const connection = org.getConnection();
    const request = connection.request.bind(connection);
    const local = (url) => url.replace(/^https:\/\/[^/]+/, connection.instanceUrl.replace(/\/$/, ""));
    connection.request = (info, options) =>
      request(typeof info === "string" ? local(info) : { ...info, url: local(info.url) }, options);

    const spec = agents.parseTestSpec(readFileSync(specFile, "utf8"));
    const { agentId, versionId } = await agents.resolveAgent(org, spec.subjectName);
    const payload = agents.translateTestSpec(spec);
    for (const step of payload.tests.flatMap((test) => test.steps)) {
      if (step.type === "agent.create_session") Object.assign(step, { agent_id: agentId, agent_version_id: versionId });
    }
    const batches = agents.splitIntoBatches(agents.normalizePayload(payload).tests, 2);
    const results = await agents.executeBatches(org, batches);
    return { agentId, results, ...agents.buildResultSummary({ results }) };
  },
  cancel: (org, runId) => new agents.AgentTester(org.getConnection()).cancel(runId),
  spec: (org, name) => new agents.AgentTest({ name }).getTestSpec(org.getConnection()),
};

const [call, argument] = process.argv.slice(2);
Org.create({ aliasOrUsername: "proctor" })
  .then((org) => calls[call](org, argument))
  .then((result) => console.log(JSON.stringify(result)));
