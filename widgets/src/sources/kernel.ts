/** Asks the kernel over the widget's comm, and remembers its answers. */

import type { Answer, Kind, Question, Source } from "../protocol";

export interface Comm {
  send(content: unknown): void;
  on(event: string, listener: (content: { id: string }, buffers: DataView[]) => void): void;
}

interface Job {
  key: string;
  message: object;
  wanted: (() => boolean)[];
  answer: Promise<unknown>;
  resolve(answer: unknown): void;
  reject(reason: Error): void;
}

const IN_FLIGHT = 3;
const KEPT_BYTES = 48e6;
const FIRST_PING_MS = 3000;

/** Equal for equal questions, whatever the order of their keys. */
function keyOf(kind: string, question: object): string {
  return JSON.stringify([kind, question], (_, value) => {
    if (value?.constructor !== Object) return value;
    const keys = Object.keys(value).sort();
    return Object.fromEntries(keys.map((key) => [key, value[key]]));
  });
}

export class KernelSource implements Source {
  readonly live = true;
  // Every browser tab on this kernel hears every answer.
  private readonly prefix = Math.random().toString(36).slice(2);
  private readonly answers = new Map<string, { answer: unknown; bytes: number }>();
  private readonly jobs = new Map<string, Job>();
  /** By the id of each message that is not answered yet. A ping has null. */
  private readonly sent = new Map<string, Job | null>();
  private queue: Job[] = [];
  private count = 0;
  private bytes = 0;
  private timer = 0;
  private gone = false;

  constructor(private readonly comm: Comm) {
    comm.on("msg:custom", (content, buffers) => this.receive(content.id, buffers[0]));
    comm.on("comm_live_update", () => {
      this.gone = true;
    });
  }

  ask<K extends Kind>(kind: K, question: Question<K>, wanted = () => true): Promise<Answer<K>> {
    const key = keyOf(kind, question);
    const known = this.answers.get(key);
    if (known) {
      // The answers are in the order of their last use.
      this.answers.delete(key);
      this.answers.set(key, known);
      return Promise.resolve(known.answer as Answer<K>);
    }
    const job = this.jobs.get(key) ?? this.enqueue(key, { kind, question });
    job.wanted.push(wanted);
    this.advance();
    return job.answer as Promise<Answer<K>>;
  }

  delay(): string {
    return this.gone ? "The kernel has gone: run the cell again." : "Waiting for the kernel…";
  }

  /** Takes an answer that came with the widget. */
  seed(kind: Kind, question: object, answer: unknown): void {
    this.keep(keyOf(kind, question), answer, 0);
  }

  stop(): void {
    clearTimeout(this.timer);
    this.queue = [];
  }

  private enqueue(key: string, message: object): Job {
    let resolve!: Job["resolve"];
    let reject!: Job["reject"];
    const answer = new Promise((onAnswer, onError) => {
      resolve = onAnswer;
      reject = onError;
    });
    const job: Job = { key, message, wanted: [], answer, resolve, reject };
    this.jobs.set(key, job);
    this.queue.push(job);
    return job;
  }

  private jobsInFlight(): number {
    return [...this.sent.values()].filter((job) => job !== null).length;
  }

  private advance(): void {
    while (this.jobsInFlight() < IN_FLIGHT) {
      const job = this.queue.shift();
      if (!job) return;
      if (job.wanted.some((wanted) => wanted())) {
        this.post(job);
        this.watch(FIRST_PING_MS);
      } else {
        this.jobs.delete(job.key);
        job.reject(new Error("No longer wanted."));
      }
    }
  }

  private post(job: Job | null): void {
    const id = `${this.prefix}-${this.count}`;
    this.count += 1;
    this.sent.set(id, job);
    try {
      this.comm.send({ id, ...(job?.message ?? { kind: "ping", question: {} }) });
    } catch {
      this.gone = true;
    }
  }

  /** The server drops messages under load. The kernel answers in order, so a ping finds that out. */
  private watch(wait: number): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      if (this.sent.size === 0 || this.gone) return;
      this.post(null);
      this.watch(wait * 2);
    }, wait);
  }

  private receive(id: string, buffer: DataView | undefined): void {
    if (!this.sent.has(id) || !buffer) return;
    this.gone = false;
    // The kernel answers in order, so what was sent before this and is still open was dropped.
    for (const [earlier, job] of this.sent) {
      this.sent.delete(earlier);
      if (earlier === id) {
        if (job) this.finish(job, buffer);
        break;
      }
      if (job) this.queue.push(job);
    }
    this.advance();
  }

  private finish(job: Job, buffer: DataView): void {
    const { answer, error } = JSON.parse(new TextDecoder().decode(buffer));
    this.jobs.delete(job.key);
    if (error === undefined) {
      this.keep(job.key, answer, buffer.byteLength);
      job.resolve(answer);
    } else {
      job.reject(new Error(error));
    }
  }

  private keep(key: string, answer: unknown, bytes: number): void {
    for (const [oldest, entry] of this.answers) {
      if (this.bytes + bytes <= KEPT_BYTES) break;
      this.answers.delete(oldest);
      this.bytes -= entry.bytes;
    }
    this.answers.set(key, { answer, bytes });
    this.bytes += bytes;
  }
}
