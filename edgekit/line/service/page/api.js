// Calls to the service. If it has a token, the operator is asked for that once.

export const byId = (id) => document.getElementById(id);

let asking = null;

function askForToken() {
  asking ??= new Promise((resolve) => {
    byId("login").showModal();
    byId("login").onclose = () => {
      sessionStorage.setItem("token", byId("token").value.trim());
      asking = null;
      resolve();
    };
  });
  return asking;
}

export async function call(path, options = {}) {
  const token = sessionStorage.getItem("token") ?? "";
  const headers = /^[!-~]+$/.test(token) ? { Authorization: `Bearer ${token}` } : {};
  const answer = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The service does not answer.");
  });
  if (answer.status === 401) {
    await askForToken();
    return call(path, options);
  }
  if (!answer.ok) throw new Error((await answer.json()).reason);
  return answer;
}

export async function pictureAt(path) {
  const answer = await call(path);
  return answer.status === 204 ? null : createImageBitmap(await answer.blob());
}
