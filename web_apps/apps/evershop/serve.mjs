// A shop with a product and a blog post for each article, and a category for each section.

import { readFileSync } from "node:fs";
import { Server } from "node:http";

const { site, about, sections, accounts, articles } = JSON.parse(readFileSync(process.env.CONTENT));
const load = (path) => import(`${process.cwd()}/node_modules/@evershop/evershop/dist/${path}.js`);
const create = async (service, fields) => (await load(`modules/${service}`)).default(fields, {});
const { pool } = await load("lib/postgres/connection");

function richText(text) {
  const blocks = [{ id: "text", type: "paragraph", data: { text } }];
  return [{ id: "row", size: 1, columns: [{ id: "column", size: 1, data: { blocks } }] }];
}

async function insert(table, row) {
  const [columns, values] = [Object.keys(row), Object.values(row)];
  const places = values.map((_, index) => `$${index + 1}`);
  return (await pool.query(`INSERT INTO ${table} (${columns}) VALUES (${places}) RETURNING *`, values)).rows[0];
}

async function addPost(article, author) {
  const published_at = new Date(Date.now() - (40 + article.number) * 86400e3);
  const post = await insert("blog_post", { status: 1, author_id: author.admin_user_id, reading_time: 1, published_at });
  await insert("blog_post_description", {
    blog_post_description_blog_post_id: post.blog_post_id,
    name: article.title,
    url_key: article.slug,
    short_description: article.text,
    description: JSON.stringify(richText(article.text)),
  });
  const paths = { request_path: `/blog/${article.slug}`, target_path: `/blogPost/${post.uuid}` };
  await insert("url_rewrite", { entity_type: "blog_post", entity_uuid: post.uuid, ...paths });
}

async function fill() {
  const password = (await load("lib/util/passwordHelper")).hashPassword(process.env.PASSWORD);
  const users = {};
  for (const name of accounts) {
    users[name] = await insert("admin_user", { full_name: name, email: `${name}@example.org`, password });
  }
  await insert("setting", { name: "storeName", value: site });
  await insert("setting", { name: "storeDescription", value: about });
  await (await load("modules/setting/services/setting")).refreshSetting();
  // It comes with categories for clothes.
  await pool.query("DELETE FROM category");
  const menus = [];
  for (const [sort_order, name] of sections.entries()) {
    const code = name.toLowerCase();
    const shelf = { name, description: richText(about) };
    const category = await create("catalog/services/category/createCategory", { ...shelf, url_key: code, status: 1 });
    const { collection_id } = await create("catalog/services/collection/createCollection", { ...shelf, code });
    for (const article of articles.filter(({ section }) => section === name)) {
      const product = await create("catalog/services/product/createProduct", {
        name: article.title,
        description: richText(article.text),
        url_key: article.slug,
        sku: `A-${100 + article.number}`,
        price: 5 + 3 * article.number,
        category_id: category.insertId,
        group_id: 1,
        qty: 500,
        weight: 1,
        status: true,
        visibility: true,
        manage_stock: true,
        stock_availability: true,
        no_shipping_required: true,
      });
      await insert("product_collection", { collection_id, product_id: product.insertId });
      await addPost(article, users[article.author]);
    }
    const placements = [{ route: "homepage", area: "content", sort_order }];
    const settings = { collection: code, count: 4 };
    const widget = { name, status: 1, type: "collection_products", settings, placements };
    await create("cms/services/widget/createWidget", widget);
    menus.push({ id: code, name, type: "category", uuid: category.uuid, children: [] });
  }
  menus.push({ id: "blog", name: "Blog", type: "custom", url: "/blog", children: [] });
  const placements = [{ route: "all", area: "headerMiddleLeft" }];
  const menu = { name: "Menu", status: 1, type: "basic_menu", settings: { menus, isMain: true }, placements };
  await create("cms/services/widget/createWidget", menu);
}

// EverShop has no setting for its address, and would listen on all of them.
const listen = Server.prototype.listen;
Server.prototype.listen = function (port) {
  fill().then(() => listen.call(this, port, "127.0.0.1"));
};
await (await load("bin/lib/startUp")).start({ command: "start", env: "production", process: "main" });
