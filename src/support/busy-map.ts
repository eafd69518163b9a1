/**
 * A map whose entries come and go with each request. A Map's discarded tables would keep finished requests out of young
 * garbage collections, so each value is in a box that is emptied when its entry ends.
 */
export class BusyMap<Value> {
  readonly #boxes = new Map<string, { value: Value | undefined }>();

  get(name: string): Value | undefined {
    return this.#boxes.get(name)?.value;
  }

  set(name: string, value: Value): void {
    const box = this.#boxes.get(name);
    if (box) box.value = value;
    else this.#boxes.set(name, { value });
  }

  delete(name: string): void {
    const box = this.#boxes.get(name);
    if (box) box.value = undefined;
    this.#boxes.delete(name);
  }
}
