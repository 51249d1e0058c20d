// The service is where this page is: under a proxy's prefix too, and without a password, which fetch refuses.
const service = new URL(".", location.origin + location.pathname).href;
const description = await (await fetch(`${service}openapi.json`)).json();
const spec = { ...description, servers: [{ url: service.slice(0, -1) }] };

// Lays JSON out without reading its numbers, since JavaScript rounds an id past 2^53.
function indented(json) {
  let depth = 0;
  const line = (step) => `\n${"  ".repeat((depth += step))}`;
  return json.replace(/"(?:[^"\\]|\\.)*"|\{\}|\[\]|[{}[\]]|, ?/g, (token) => {
    if (token === "{" || token === "[") return token + line(1);
    if (token === "}" || token === "]") return line(-1) + token;
    return token[0] === "," ? `,${line(0)}` : token;
  });
}

const responseBody = (Usual, { React, getComponent }) => (props) => {
  if (!/json/.test(props.contentType)) return React.createElement(Usual, props);
  const Code = getComponent("HighlightCode", true);
  return React.createElement(Code, { language: "json", canCopy: true }, indented(props.content));
};

const plugins = [() => ({ wrapComponents: { responseBody } })];
SwaggerUIBundle({ spec, plugins, dom_id: "main", tryItOutEnabled: true, validatorUrl: null });
