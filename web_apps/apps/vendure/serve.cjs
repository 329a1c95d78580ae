// The back office of a shop, with a product and an order for each article, and a collection for each section.

const { readFileSync, writeFileSync } = require("node:fs");
const { AdminUiPlugin } = require("@vendure/admin-ui-plugin");
const core = require("@vendure/core");

const { site, sections, accounts, articles, reply } = JSON.parse(readFileSync(process.env.CONTENT));
const { PASSWORD, PORT, SPARE_PORT } = process.env;
const translated = (fields) => ({ translations: [{ languageCode: "en", ...fields }] });

async function addOrder(app, context, customer, variant) {
  const orders = app.get(core.OrderService);
  const { id } = await orders.create(context, customer.user.id);
  await orders.addItemToOrder(context, id, variant.id, 1 + (variant.id % 3));
  await orders.setShippingAddress(context, id, { streetLine1: site, countryCode: "GB" });
  await orders.setShippingMethod(context, id, [1]);
  await orders.transitionToState(context, id, "ArrangingPayment");
  await orders.addPaymentToOrder(context, id, { method: "invoice", metadata: {} });
  await orders.addNoteToOrder(context, { id, note: reply ?? site, isPublic: false });
}

async function fill(app) {
  const handler = { code: core.dummyPaymentHandler.code, arguments: [{ name: "automaticSettle", value: "false" }] };
  await app.get(core.Populator).populateInitialData({
    defaultLanguage: "en",
    defaultZone: "Europe",
    countries: [{ code: "GB", name: "United Kingdom", zone: "Europe" }],
    taxRates: [{ name: "Standard", percentage: 20 }],
    shippingMethods: [{ name: "Post", price: 400 }],
    paymentMethods: [{ name: "Invoice", handler }],
  });
  const user = await app.get(core.UserService).getUserByEmailAddress(core.RequestContext.empty(), "member");
  const context = await app.get(core.RequestContextService).create({ apiType: "admin", user });
  const create = (service, ...fields) => app.get(core[`${service}Service`]).create(context, ...fields);
  const customers = {};
  for (const name of accounts) {
    const customer = { firstName: name, lastName: "", emailAddress: `${name}@example.org` };
    customers[name] = await create("Customer", customer, PASSWORD);
  }
  const facet = await create("Facet", { code: "section", isPrivate: false, ...translated({ name: "Section" }) });
  for (const name of sections) {
    const value = await create("FacetValue", facet, { code: name.toLowerCase(), ...translated({ name }) });
    for (const { title, slug, text, number, author } of articles.filter(({ section }) => section === name)) {
      const texts = translated({ name: title, slug, description: text });
      const product = await create("Product", { facetValueIds: [value.id], ...texts });
      const offer = { productId: product.id, sku: `A-${100 + number}`, price: 250 * number, stockOnHand: 500 };
      const [variant] = await create("ProductVariant", [{ ...offer, ...translated({ name: title }) }]);
      const connection = app.get(core.TransactionalConnection);
      await connection.withTransaction(context, (inner) => addOrder(app, inner, customers[author], variant));
    }
    const match = [{ name: "facetValueIds", value: `[${value.id}]` }, { name: "containsAny", value: "false" }];
    const filters = [{ code: "facet-value-filter", arguments: match }];
    await create("Collection", { filters, ...translated({ name, slug: name.toLowerCase(), description: "" }) });
  }
}

// "A minute ago" would change while the recording runs, and no screen would recur.
async function backdate(database) {
  for (const { tableName, columns } of database.entityMetadatas) {
    const dates = columns.map(({ databaseName }) => databaseName).filter((name) => /(ated|Placed)At$/.test(name));
    for (const column of dates) {
      await database.query(`UPDATE "${tableName}" SET "${column}" = datetime("${column}", '-40 days')`);
    }
  }
}

async function main() {
  const adminUiConfig = { brand: site, availableLanguages: ["en"], loginImageUrl: "data:," };
  const adminUi = AdminUiPlugin.init({ route: "admin", port: Number(SPARE_PORT), adminUiConfig });
  const app = await core.bootstrap({
    apiOptions: { hostname: "127.0.0.1", port: Number(PORT) },
    authOptions: {
      requireVerification: false,
      superadminCredentials: { identifier: "member", password: PASSWORD },
      cookieOptions: { secret: PASSWORD },
    },
    dbConnectionOptions: { type: "sqljs", synchronize: true },
    paymentOptions: { paymentMethodHandlers: [core.dummyPaymentHandler] },
    plugins: [core.DefaultSearchPlugin, adminUi],
  });
  await fill(app);
  await backdate(app.get(core.TransactionalConnection).rawConnection);
  await app.get(core.JobQueueService).start();
  writeFileSync("filled", "");
}

main();
