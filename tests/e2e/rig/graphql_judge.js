// Prints seeded GraphQL documents, whole and damaged, each with what graphql-js finds in it.
const { parse, getOperationAST, Kind } = require(process.argv[2] + "/node_modules/graphql");

let state = 20270102;
const below = (n) => ((state = (Math.imul(state, 1664525) + 1013904223) >>> 0) >>> 8) % n;
const pick = (...items) => items[below(items.length)];
const some = (most, make) => Array.from({ length: 1 + below(most) }, make).join(gap() + " ");
const maybe = (make) => (below(3) ? "" : make());
const gap = () => pick("", " ", " ", ",", "\n", "\t", "\ufeff", '# } mutation { " \n', "#\r\n");
const name = () => pick("a", "b", "on", "query", "mutation", "fragment", "_c1");
const strings = ['""', '"} \\" { #"', '"\\\\"', '"\\u00e9é"', '""" " \\""" }\n# """', '""""""'];

function value(depth, variable) {
  const plain = [pick(...strings), pick("0", "-12", "1.5e+3"), name(), variable];
  if (depth === 0 || below(3)) return pick(...plain);
  const inner = () => value(depth - 1, variable);
  return pick(`[${some(2, inner)}]`, `{${name()}:${inner()}}`, "[]", "{}");
}

const args = () => maybe(() => `(${some(2, () => `${name()}:${gap()}${value(2, "$v")}`)})`);
const directives = () => maybe(() => ` @${name()}${args()}`);
const selections = (depth) => `${gap()}{${some(3, () => selection(depth))}${gap()}}`;

function selection(depth) {
  const kind = below(depth ? 6 : 2);
  if (kind === 1) return `...${gap()}${pick("F", "G")}${directives()}`;
  if (kind === 2) return `...${maybe(() => "on T")}${directives()}${selections(depth - 1)}`;
  const field = maybe(() => name() + ":") + name() + args() + directives();
  return field + (kind > 3 ? selections(depth - 1) : "");
}

function operation(title) {
  const variables = maybe(() => `($v:${pick("T", "[[T!]]!")}${maybe(() => "=" + value(1, "1"))})`);
  const type = pick("query", "mutation", "subscription");
  return `${type} ${title}${variables}${directives()}${selections(2)}`;
}

function generate() {
  const several = below(2);
  const parts = several ? [operation("A"), operation("B")] : [pick(operation(""), selections(2))];
  for (const title of ["F", "G"])
    parts.splice(below(3), 0, `fragment ${title} on T${selections(1)}`);
  return { query: parts.join(gap()), operationName: several ? pick("A", "B") : null };
}

function damage(text) {
  const at = below(text.length);
  const added = pick("", "", '"', '"""', "\\", "#", "\n", "\r", "{", "}", " ", ".", "1", "$", ":");
  return text.slice(0, at) + added + text.slice(at + below(3));
}

function judge({ query, operationName }) {
  const document = parse(query);
  const chosen = getOperationAST(document, operationName);
  const fields = new Set();
  const spread = new Set();
  const walk = (node) => {
    for (const item of node.selectionSet.selections) {
      const title = item.name?.value;
      if (item.kind === Kind.FIELD) fields.add(title);
      else if (item.kind === Kind.INLINE_FRAGMENT) walk(item);
      else if (!spread.has(title) && spread.add(title))
        walk(document.definitions.find((d) => d.typeCondition && d.name.value === title));
    }
  };
  walk(chosen);
  if (!fields.size) return null;
  return { type: chosen.operation, name: chosen.name?.value ?? "", fields: [...fields].sort() };
}

for (let i = 0; i < 1200; i++) {
  const request = generate();
  const damaged = i % 3 > 0;
  if (damaged) request.query = damage(request.query);
  let expected = null;
  try {
    expected = judge(request);
  } catch {
    // It is not a document that a server would run.
  }
  console.log(JSON.stringify({ request, damaged, expected }));
}
