// Calls from a page's script to the server.

// The server did not answer, so what became of the request is not known.
export class Unreachable extends Error {}

// The server's refusal, or a job's failure: a message with the API's `code` and `errors`.
export const refusal = ({ detail, code, errors = [] }) => Object.assign(new Error(detail), { code, errors });

// Gives the finished XMLHttpRequest, which unlike fetch tells how far an upload is.
// A relative `path` starts at the pages' root, which a proxy may have put under a prefix.
export function send(method, path, { body, signal, onProgress, timeout = 0 } = {}) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, new URL(path, location.origin + document.body.dataset.root));
    Object.assign(request, { responseType: "blob", timeout });
    if (onProgress) request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    const lost = () => reject(new Unreachable(`The server cannot be reached${onProgress ? ", or the file has changed since it was chosen" : ""}.`));
    request.onerror = request.ontimeout = lost;
    // The browser aborts a request too, as the page is left. The server may have had it by then.
    request.onabort = () => (signal?.aborted ? reject(new Error("Cancelled. Nothing was stored.")) : lost());
    request.onload = async () => {
      if (request.status === 401) location.reload();
      else if (request.status < 300) resolve(request);
      else if (request.response.type.endsWith("problem+json")) reject(refusal(JSON.parse(await request.response.text())));
      else reject(new Unreachable(`The server, or a proxy before it, answered with the status ${request.status}.`));
    };
    signal?.addEventListener("abort", () => request.abort());
    request.send(body);
  });
}

export const ask = async (...call) => JSON.parse(await (await send(...call)).response.text());
