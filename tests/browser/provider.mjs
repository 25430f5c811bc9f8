// A real OpenID provider on loopback. Its sign-in page takes any name, and makes an address of it.
import { pathToFileURL } from "node:url";

const [modules, port, secret, redirect] = process.argv.slice(2);
const { default: Provider } = await import(pathToFileURL(`${modules}/oidc-provider/lib/index.js`));

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "tollway", client_secret: secret, redirect_uris: [redirect] }],
  claims: { email: ["email", "email_verified"], profile: ["name"], groups: ["groups"] },
  pkce: { required: () => true },
  findAccount: (_, id) => ({
    accountId: id,
    claims: () => ({ sub: id, email: `${id}@example.com`, email_verified: true, groups: ["eng"] }),
  }),
});
// Its pages would fetch a font from another host.
provider.use(async (context, next) => {
  await next();
  if (typeof context.body === "string") context.body = context.body.replace(/@import url\(.*?\);/g, "");
});
provider.listen(Number(port), "127.0.0.1", () => console.log("listening"));
