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

/** Adds an item to the list that a map has for a key. */
export function append<K, V>(lists: Map<K, V[]>, key: K, item: V): void {
  const list = lists.get(key);
  if (list) list.push(item);
  else lists.set(key, [item]);
}

/** The numbers that these are the differences of. */
export function sums(differences: number[]): number[] {
  let sum = 0;
  return differences.map((difference) => {
    sum += difference;
    return sum;
  });
}

/** Gives a record by its number. */
export type Pool = <T>(number: number) => T;

interface Packed {
  /** The texts of records, with a line break in place of each number. */
  templates: string[];
  /** For each record its template, then how far each number is from the last such record's. */
  stream: number[];
}

async function read(id: string): Promise<Pool> {
  const packed = await unpack<Packed>(id);
  const { stream } = packed;
  const templates = packed.templates.map((template) => template.split("\n"));

  // Turns the differences in the stream into the numbers themselves, and notes where records start.
  const starts: number[] = [];
  const lastStartOf = new Map<number, number>();
  let start = 0;
  while (start < stream.length) {
    const template = at(stream, start);
    const { length } = at(templates, template);
    const last = lastStartOf.get(template);
    if (last !== undefined) {
      for (let i = 1; i < length; i++)
        stream[start + i] = at(stream, start + i) + at(stream, last + i);
    }
    starts.push(start);
    lastStartOf.set(template, start);
    start += length;
  }

  function textOf(number: number): string {
    const start = at(starts, number);
    const pieces = at(templates, at(stream, start));
    let text = at(pieces, 0);
    for (let i = 1; i < pieces.length; i++) text += `${stream[start + i]}${pieces[i]}`;
    return text;
  }

  const records = new Map<number, unknown>();
  return <T>(number: number) => {
    if (!records.has(number)) records.set(number, JSON.parse(textOf(number)));
    return records.get(number) as T;
  };
}

const opened = new Map<string, Promise<Pool>>();

/** Each is unpacked when it is first needed. */
export async function pools<K extends string>(...ids: K[]): Promise<Record<K, Pool>> {
  for (const id of ids) {
    if (!opened.has(id)) opened.set(id, read(id));
  }
  const found = {} as Record<K, Pool>;
  for (const id of ids) found[id] = (await opened.get(id)) as Pool;
  return found;
}
