// Requests to the server. URLs are relative, so that they include the token in the page's path.

export const CONFLICT = 409;
export const BUSY = 503;
const FORBIDDEN = 403;
const STOPPED_MESSAGE =
  "The server has stopped. Earlier decisions are in the file. To continue, run mmgdv review " +
  "again and open its new URL.";

export class RequestError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export async function sendRequest(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => null);
  // A server that was restarted on the same port has another token.
  if (!response || response.status === FORBIDDEN) throw new RequestError(STOPPED_MESSAGE, 0);
  if (!response.ok) throw new RequestError(await response.text(), response.status);
  return response;
}

export async function getJson(path, parameters = {}) {
  return (await sendRequest(`${path}?${new URLSearchParams(parameters)}`)).json();
}

export async function postJson(path, value) {
  const headers = { "Content-Type": "application/json" };
  return (await sendRequest(path, { method: "POST", headers, body: JSON.stringify(value) })).json();
}
