/** Reads the blocks of data that graphscope/explorer/offline/pool.py wrote into the page. */

export async function unpack<T>(id: string): Promise<T> {
  const binary = atob(document.getElementById(id)?.textContent ?? "");
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

/** The item that the page's own data says is there. */
export function at<T>(items: ArrayLike<T>, index: number): T {
  return items[index] as T;
}

/** The numbers that these are the differences of. */
export function sums(differences: number[]): number[] {
  const numbers = [...differences];
  for (let i = 1; i < numbers.length; i++) numbers[i] = at(numbers, i - 1) + at(numbers, i);
  return numbers;
}

/** Gives a record by its number. */
export type Pool = <T>(number: number) => T;

async function read(id: string): Promise<Pool> {
  const [texts, stream] = await unpack<[string[], number[]]>(id);
  const templates = texts.map((text) => text.split("\n"));
  const starts: number[] = [];
  const latest: number[] = [];
  for (let start = 0; start < stream.length; ) {
    const template = at(stream, start);
    const [{ length }, last] = [at(templates, template), latest[template]];
    for (let i = 1; last !== undefined && i < length; i++) {
      stream[start + i] = at(stream, start + i) + at(stream, last + i);
    }
    starts.push(start);
    latest[template] = start;
    start += length;
  }
  const records = new Map<number, unknown>();
  return <T>(number: number) => {
    if (!records.has(number)) {
      const start = at(starts, number);
      const pieces = at(templates, at(stream, start));
      const text = pieces.map((piece, i) => (i ? stream[start + i] + piece : piece)).join("");
      records.set(number, JSON.parse(text));
    }
    return records.get(number) as T;
  };
}

const opened = new Map<string, Promise<Pool>>();

/** Each is unpacked when it is first needed. */
export async function pools<K extends string>(...ids: K[]): Promise<Record<K, Pool>> {
  for (const id of ids) if (!opened.has(id)) opened.set(id, read(id));
  return Object.fromEntries(await Promise.all(ids.map(async (id) => [id, await opened.get(id)])));
}
