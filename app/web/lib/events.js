// The event bus between components:
//   unauthorized           the server rejected the API key
//   conversations-changed  the list of conversations changed
//   unsaved-chats-changed  a chat without a stored message appeared or disappeared
//   memory-forgotten       data was forgotten, so rendered copies are stale
//   incognito-changed      an incognito chat started or ended
//   menu-requested         the user pressed the menu button

const bus = new EventTarget();

export const emitEvent = (name) => bus.dispatchEvent(new Event(name));
export const subscribeToEvent = (name, listener) => bus.addEventListener(name, listener);
