# A project for each section, with an issue and a wiki page for each article.
content = JSON.parse(File.read(ENV["CONTENT"]))
Setting.app_title = content["site"]
Setting.welcome_text = content["about"]
Setting.notified_events = []
users = content["accounts"].to_h do |name|
  fields = { login: name, firstname: "Club", lastname: name, mail: "#{name}@example.org", password: ENV["PASSWORD"] }
  [name, User.create!(fields)]
end
content["articles"].group_by { |article| article["section"] }.each do |section, articles|
  project = Project.create!(name: section, identifier: section.downcase, description: content["about"])
  users.each_value { |user| Member.create!(project: project, user: user, roles: [Role.givable.second]) }
  version = Version.create!(project: project, name: "This season")
  articles.each do |article|
    fields = { project: project, author: users[article["author"]], description: article["text"] }
    tracker = Tracker.sorted[article["number"] % 3]
    Issue.create!(fields.merge(subject: article["title"], tracker: tracker, fixed_version: version))
    News.create!(fields.merge(title: article["title"])) if article == articles.first
    page = WikiPage.new(wiki: project.wiki, title: article["title"])
    page.save_with_content(WikiContent.new(text: "h1. #{article['title']}\n\n#{article['text']}", author: fields[:author]))
  end
  index = articles.map { |article| "* [[#{article['title']}]]" }.join("\n")
  WikiPage.new(wiki: project.wiki, title: "Wiki").save_with_content(WikiContent.new(text: index, author: users["editor"]))
end
# "A minute ago" would change while the recording runs, and no screen would recur.
[Issue, News, Project, Version, WikiPage, WikiContent, WikiContentVersion].each do |model|
  (model.column_names & %w[created_on updated_on]).each { |column| model.update_all(column => 40.days.ago) }
end
