<?php
// Installs the site without its sample posts, and adds a post for each article, a menu and the footer's widgets.
define('WP_INSTALLING', true);
function wp_install_defaults() {}
function wp_new_blog_notification() {}
require 'site/wp-load.php';
require ABSPATH . 'wp-admin/includes/upgrade.php';

add_filter('pre_http_request', fn () => new WP_Error('offline', 'No request may leave the site.'));
$content = json_decode(file_get_contents(getenv('CONTENT')));
wp_install($content->site, 'admin', 'admin@example.org', false, '', getenv('PASSWORD'));
switch_theme('twentytwentyone');
update_option('blogdescription', $content->about);
update_option('users_can_register', 1);
update_option('comment_registration', 1);
update_option('show_avatars', 0);
foreach ($content->accounts as $name) {
    $authors[$name] = wp_insert_user([
        'user_login' => $name, 'user_email' => "$name@example.org", 'user_pass' => getenv('PASSWORD'), 'role' => 'author',
    ]);
}
$menu = wp_create_nav_menu('Sections');
$links = [];
foreach ($content->sections as $section) {
    $categories[$section] = wp_create_category($section);
    $links[$section] = get_category_link($categories[$section]);
}
foreach ($links + ['Log in' => wp_login_url()] as $title => $url) {
    wp_update_nav_menu_item($menu, 0, ['menu-item-title' => $title, 'menu-item-url' => $url, 'menu-item-status' => 'publish']);
}
set_theme_mod('nav_menu_locations', ['primary' => $menu]);
foreach ($content->articles as $article) {
    wp_insert_post([
        'post_title' => $article->title, 'post_content' => $article->text, 'post_status' => 'publish',
        'post_author' => $authors[$article->author], 'post_category' => [$categories[$article->section]],
        'post_date' => date('Y-m-d', strtotime("-$article->number weeks")),
    ]);
}
$widgets = ['search', 'recent-posts', 'archives', 'meta'];
foreach ($widgets as $widget) {
    update_option("widget_$widget", [2 => ['title' => ''], '_multiwidget' => 1]);
}
update_option('sidebars_widgets', ['sidebar-1' => array_map(fn ($widget) => "$widget-2", $widgets), 'array_version' => 3]);
