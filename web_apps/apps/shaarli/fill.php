<?php
// The site's settings, and a note for each article.
require 'autoload.php';
require_once 'application/bookmark/LinkUtils.php';
require_once 'application/Utils.php';

use Shaarli\Bookmark\{Bookmark, BookmarkArray, BookmarkIO};
use Shaarli\Config\ConfigManager;

$content = json_decode(file_get_contents(getenv('CONTENT')));
$settings = new ConfigManager();
$values = [
    'general.title' => $content->site, 'general.timezone' => 'UTC', 'general.links_per_page' => 5,
    'credentials.login' => 'member', 'credentials.salt' => 'salt',
    'credentials.hash' => sha1(getenv('PASSWORD') . 'member' . 'salt'),
    'updates.check_updates' => false, 'thumbnails.mode' => 'none', 'general.retrieve_description' => false,
];
foreach ($values as $name => $value) {
    $settings->set($name, $value);
}
$settings->write(true);
$bookmarks = new BookmarkArray();
foreach ($content->articles as $article) {
    $note = (new Bookmark())->setId($article->number)
        ->setCreated(new DateTime("-$article->number days"))->setTitle($article->title)
        ->setDescription($article->text)->setTags([strtolower($article->section), $article->author]);
    $note->validate();
    $bookmarks[$article->number] = $note;
}
(new BookmarkIO($settings))->write($bookmarks);
