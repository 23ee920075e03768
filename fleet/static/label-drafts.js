// What the labeller has done and the collector does not have yet, by task. It outlasts a reload or a closed tab.
class Shelf {
  #held = new Map(); // for a browser that refuses storage

  constructor(name) {
    this.prefix = `sightcheck ${name} ${location.hash.slice(1, 7)} `; // labellers may share a browser
    this.#stored((storage) => {
      const keys = Object.keys(storage).filter((key) => key.startsWith(this.prefix));
      for (const entry of keys.map((key) => JSON.parse(storage[key]))) this.#held.set(entry.id, entry);
    });
  }

  #stored(use) {
    try {
      use(localStorage);
    } catch {
      // It then lasts as long as the page.
    }
  }

  all = () => [...this.#held.values()];

  get = (id) => this.#held.get(id);

  put(entry) {
    this.#held.set(entry.id, structuredClone(entry));
    this.#stored((storage) => storage.setItem(this.prefix + entry.id, JSON.stringify(entry)));
  }

  drop(id) {
    this.#held.delete(id);
    this.#stored((storage) => storage.removeItem(this.prefix + id));
  }
}

export const drafts = new Shelf("draft");
export const unsent = new Shelf("unsent");
