// The same jobs as `events.rs`, on BullMQ. It prints events per second, or the median and p99 in nanoseconds.
import { setTimeout as sleep } from "node:timers/promises";
import { Queue, Worker } from "bullmq";

const [job, port, events, services, payload] = process.argv.slice(2);
const [count, data] = [Number(events), JSON.parse(payload)];
const connection = { host: "127.0.0.1", port: Number(port) };
const names = Array.from({ length: Number(services) }, (_, number) => `service${number}`);

const delays = [];
const { promise: allHandled, resolve } = withResolvers();
const handle = async (event) => {
  if (delays.push(performance.now() - event.data.at) === count * names.length) resolve();
};
const queues = names.map((name) => new Queue(name, { connection, defaultJobOptions: { removeOnComplete: true } }));
const workers = names.map((name) => new Worker(name, handle, { connection, concurrency: 64 }));
await Promise.all([...queues, ...workers].map((part) => part.waitUntilReady()));
const publish = () => Promise.all(queues.map((queue) => queue.add("order", { ...data, at: performance.now() })));

const started = performance.now();
if (job === "rate") {
  let left = count;
  await Promise.all(Array.from({ length: 64 }, async () => { while (left-- > 0) await publish(); }));
  await allHandled;
  console.log((count * 1000) / (performance.now() - started));
} else {
  for (let sent = 0; sent < count; sent++) {
    if (started + sent > performance.now()) await sleep(1);
    publish();
  }
  await allHandled;
  delays.sort((a, b) => a - b);
  console.log([0.5, 0.99].map((share) => delays[Math.floor(count * share)] * 1e6).join(" "));
}
await Promise.all([...queues, ...workers].map((part) => part.close()));

function withResolvers() {
  let resolve;
  return { promise: new Promise((done) => (resolve = done)), resolve };
}
